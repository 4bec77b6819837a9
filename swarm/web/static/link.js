// The link to the server: the token, the socket that brings the page, and posts.

const SILENCE = 4000; // milliseconds without a heartbeat, after which the link has stalled
const RETRY = 1000;
const WRONG_TOKEN = 4401;

const given = new URLSearchParams(location.search).get("token");
if (given) history.replaceState(null, "", "/" + location.hash);
let candidate = given; // it is stored only once it has worked, so that an old link signs nobody out
const token = () => candidate ?? localStorage.getItem("token") ?? "";

export const address = () => location.hash.slice(1) || "/";

export function follow({ onUpdate, onState }) {
  let socket, watchdog;
  const ask = () => socket.readyState === WebSocket.OPEN && socket.send(JSON.stringify({ token: token(), address: address() }));

  function lost(state) {
    socket.onopen = socket.onmessage = socket.onclose = null;
    socket.close();
    clearTimeout(watchdog);
    onState(state);
    setTimeout(connect, RETRY);
  }

  function expectSign() {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => lost("disconnected"), SILENCE);
  }

  function connect() {
    socket = new WebSocket(`ws://${location.host}/live`);
    expectSign();
    socket.onopen = ask;
    socket.onclose = ({ code }) => {
      if (code === WRONG_TOKEN) candidate = null;
      lost(code === WRONG_TOKEN ? "signed out" : "disconnected");
    };
    socket.onmessage = (event) => {
      if (candidate) localStorage.setItem("token", candidate);
      candidate = null;
      const update = JSON.parse(event.data);
      expectSign();
      if (update.address !== address()) return;
      try {
        onUpdate(update);
        onState("live");
      } catch (error) {
        lost("disconnected"); // a page that could not be drawn must not look live
        throw error;
      }
    };
  }

  addEventListener("hashchange", ask);
  connect();
}

// Gives { result } or { error }, and `unanswered` if it is not known whether the server acted.
export async function post(path, body, timeout = 5000) {
  const headers = { Authorization: `Bearer ${token()}` };
  try {
    const response = await fetch(path, { method: "POST", headers, body: JSON.stringify(body), signal: AbortSignal.timeout(timeout) });
    return await response.json();
  } catch {
    return { error: "The server did not answer.", unanswered: true };
  }
}
