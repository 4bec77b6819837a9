"""swarm's own agent: the loop in agent/, with a provider's model and the tools of the member's role."""

import asyncio

from swarm.agent.compaction import Compactor, MailRoom
from swarm.agent.dispatch import Dispatcher, Tool
from swarm.agent.events import Remark
from swarm.agent.loop import Agent
from swarm.agent.repair import Repairer
from swarm.agent.retry import ModelCaller
from swarm.agent.transcript import Start
from swarm.config.skills import all_skills
from swarm.ops import models
from swarm.ops.mail import deliver
from swarm.providers import load_provider
from swarm.providers.base import Model, ToolCall
from swarm.runtime.backend import Backend
from swarm.runtime.context import ToolContext
from swarm.runtime.inbox import is_conversation
from swarm.runtime.prompt import current_notices, skill_list, start_record
from swarm.runtime.tool_hooks import ToolHooks
from swarm.state.mail import inbox_of
from swarm.tools import PROMPTS, WORKING, read_prompt, role_of, tools_of
from swarm.tools.invocations import Invocations
from swarm.tools.messages import EXIT_PLAN_MODE
from swarm.tools.skills import SKILL
from swarm.workspace.base import Output
from swarm_mailbox.message import Message
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER, derived_id


class NativeBackend(Backend):
    async def start(self) -> None:
        context, history, emit = self.context, self.context.history, self.reporter.emit
        self._role = role_of(context.member)
        if self._role not in WORKING:
            self.toolset = None
        self._invocations = Invocations(context)
        self._was_restarted = bool(history.state.steps)
        caller = ModelCaller(self._model(), history, emit, self._before_model_call, self._model)
        if not history.has_system_prompt:
            history.add(self._start_record())

        def reread_mail() -> None:
            context.inbox.rewind(history.state.bookmark)

        outputs, hooks = context.store.paths.outputs, ToolHooks(self.gate).around
        self._agent = Agent(
            history,
            caller,
            Dispatcher(self._tools, context, self.gate.check, history, emit, outputs, self.gate.repeats, hooks),
            Compactor(caller, outputs, reread_mail),
            Repairer(history, emit, reread_mail, self._report_withdrawn, self._start_record),
            self._take_mail_between_rounds,
        )
        self._agent.dispatcher.recover()

    def begin_turn(self) -> None:
        self._agent.repairer.holds_mail_back = False
        self.take_mail(self._agent.mail_room(), self._notices())

    async def turn(self, objection: str | None) -> str:
        return await self._agent.turn()  # an objection is already in the transcript

    def interrupt(self) -> None:
        self._agent.dispatcher.close_open_calls("you were interrupted")

    async def run_call(self, call: ToolCall) -> Output:
        return await self._agent.dispatcher.run_call(call)

    def text_of(self, message: Message) -> str | None:
        return self._invocations.text_of(message)

    def on_mail(self, message: Message) -> None:
        if message.type == "compact_request" and not message.clear:
            self._agent.compaction_wanted = True
            self._agent.compactor.focus = message.reason
        elif message.type == "compact_request" and message.sender == USER and not self.context.history.state.in_turn:
            self._agent.compactor.clear()

    async def idle(self) -> None:
        if self._agent.compaction_wanted:
            try:
                await self._agent.compact()
            except SwarmError as error:
                self.reporter.emit(Remark(str(error), is_error=True))
                self.reporter.show(error=str(error))
        await super().idle()

    def _model(self) -> Model:
        team = self.context.store.read()
        member = team.agent(self.context.name)
        spec, name = models.locate(team, label := member.model or team.model)
        return Model(load_provider(spec, self.context.store.paths.members), name, member.effort or team.effort, label)

    def _tools(self) -> list[Tool[ToolContext]]:
        member, extra = self.context.member, self.toolset.tools() if self.toolset else []
        return [tool for tool in (*tools_of(self._role), *extra) if member.has_tool(tool.name)]

    def _start_record(self) -> Start:
        extra = self.toolset.instructions() if self.toolset else []
        skills = skill_list(all_skills(self.context.workspace.project())) if SKILL in self._tools() else []
        unused = [*([] if skills else [SKILL]), *([] if self._is_planning() else [EXIT_PLAN_MODE])]
        offered = [tool for tool in self._tools() if tool not in unused]
        return start_record(self.context, read_prompt(*PROMPTS[self._role]), offered, skills + extra)

    def _is_planning(self) -> bool:
        return self.context.store.read().mode_of(self.context.member) == "plan"

    def _offer_plan_tool(self) -> None:
        """To an agent that the person has put in plan mode since its start."""
        history = self.context.history
        is_offered = any(tool["name"] == EXIT_PLAN_MODE.name for tool in history.tools)
        if (
            not is_offered
            and self._is_planning()
            and EXIT_PLAN_MODE in self._tools()
            and history.messages[-1]["role"] == "user"
        ):
            self._agent.repairer.add_tool(EXIT_PLAN_MODE.definition)

    def _notices(self) -> dict[str, str]:
        notices = current_notices(self.context, self._tools, was_restarted=self._was_restarted)
        if self.toolset:
            notices["extras"] = self.toolset.news()
        return notices

    def _take_mail_between_rounds(self, room: MailRoom) -> None:
        self.context.inbox.refresh()
        if not _is_cancelled():  # by an interrupt or a shutdown that has just arrived
            self._offer_plan_tool()
            self.take_mail(room, self._notices())

    async def _before_model_call(self) -> None:
        if self.context.shutdown.agreed:
            self.context.shutdown.agree()
        if _is_cancelled():
            await asyncio.sleep(0)  # the cancellation lands here, before a request goes out
        self.reporter.show("working", error="")
        await self.gate.wait_while_paused()
        await self._invocations.prepare()

    def _report_withdrawn(self, start: int, end: int, why: str) -> None:
        """Tell who wrote the mail in a stretch of the inbox. It is not quoted: their model would refuse it too."""
        store, name = self.context.store, self.context.name
        for entry in inbox_of(store, name).read(start):
            message = entry.message
            if entry.end > end:
                break
            if message and is_conversation(message) and message.type != "notice" and store.read().find(message.sender):
                text = (
                    f"Your message {message.id} never reached {name}, and was withdrawn. {why} Reword it to try again."
                )
                id = derived_id("m", message.id, "withdrawn")
                deliver(store, Message(id=id, sender=name, to=message.sender, type="notice", text=text))


def _is_cancelled() -> bool:
    task = asyncio.current_task()
    return bool(task and task.cancelling())
