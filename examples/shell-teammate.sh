#!/bin/sh
# A teammate that runs the tests whenever it gets mail, and reports to the lead:
#     swarm spawn tester -- sh examples/shell-teammate.sh make test
while true; do
    mail=$(swarm inbox --wait 3600) || continue
    echo "$mail"
    if output=$("$@" 2>&1); then verdict=pass; else verdict=FAIL; fi
    printf 'The tests %s.\n%s\n' "$verdict" "$(echo "$output" | tail -n 20)" | swarm send lead -
done
