// All that comes from the model or the sandbox goes into the page as text. The one exception is the
// model's Markdown, which the server renders with no raw HTML, links or images.
const byId = (id) => document.getElementById(id);

let lastEvent = 0;
let maxUpload = Infinity;
let polling = Promise.resolve();
let nextPoll;

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function callNode({ tool, input, output, blocked, failed, exit_code: status }) {
  const panes = [`${tool === "run_command" ? "$" : "read"} ${input}`, output].filter(Boolean);
  const denials = blocked.map(({ layer, action, target, hint }) =>
    element("div", { className: "blocked" }, `Blocked (${layer}): ${action} ${target}. ${hint}`),
  );
  return element(
    "div",
    { className: failed ? "call failed" : "call" },
    ...panes.map((content) => element("pre", {}, content)),
    ...denials,
    failed ? element("div", { className: "status" }, status ? `Failed, with exit status ${status}.` : "Failed.") : "",
  );
}

function show(event) {
  const kind = ["user", "notice", "error"].find((name) => name in event);
  let node;
  if (kind) node = element("p", { className: kind }, event[kind]);
  else node = "html" in event ? element("div", { className: "answer", innerHTML: event.html }) : callNode(event);
  byId("log").append(node);
  byId("log").scrollTop = byId("log").scrollHeight;
}

async function send(url, options) {
  const response = await fetch(url, options).catch(() => Promise.reject(new Error("The service cannot be reached.")));
  if (!response.ok) throw Object.assign(new Error(await response.text()), { status: response.status });
  return response;
}

/** Does what the visitor asked for, says if it failed, and then shows the files as they are. */
async function act(work) {
  for (const step of [work, showFiles]) await step().catch((error) => show({ error: error.message }));
}

const urlOf = (path) => `/files/${path.toWellFormed().split("/").map(encodeURIComponent).join("/")}`;

function fileItem(name, path) {
  const url = urlOf(path);
  const onclick = () => confirm(`Delete ${name}? This cannot be undone.`) && act(() => send(url, { method: "DELETE" }));
  return element(
    "li",
    {},
    element("a", { href: url, target: "_blank" }, name),
    element("a", { href: `${url}?download` }, "download"),
    element("button", { onclick, ariaLabel: `Delete ${name}` }, "delete"),
  );
}

function say(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: !text });
}

async function showFiles() {
  const { model, recorded, uploads, results, unlisted, max_upload } = await (await send("/state")).json();
  maxUpload = max_upload;
  say("model", recorded ? "No model is configured, so this replays a recorded script." : model);
  byId("uploads").replaceChildren(...uploads.map((name) => fileItem(name, `uploads/${name}`)));
  byId("results").replaceChildren(...results.map((name) => fileItem(name, name)));
  say("unlisted", unlisted ? `${unlisted} more files are not listed.` : "");
  const picture = results.find((name) => /\.(png|jpe?g)$/i.test(name));
  byId("preview").hidden = !picture;
  if (picture) byId("preview").src = `${urlOf(picture)}?${Date.now()}`;
}

async function showProgress() {
  const { events, doing, seconds } = await (await send(`/progress/${lastEvent}`)).json();
  events.forEach(show);
  lastEvent = events.at(-1)?.id ?? lastEvent;
  byId("working").hidden = !doing;
  say("doing", `${seconds} s. ${doing}`);
  if (events.length > 0) await act(async () => {});
  return doing;
}

/** Asks for news, one request at a time, for as long as work goes on or the service is away. */
function poll() {
  polling = polling.then(async () => {
    clearTimeout(nextPoll);
    const again = await showProgress().catch(({ message }) => {
      byId("working").hidden = false;
      say("doing", `${message} Trying again.`);
      return true;
    });
    if (again) nextPoll = setTimeout(poll, 500);
  });
}

async function upload(file) {
  if (file.size > maxUpload) throw new Error(`It is larger than ${maxUpload >> 20} MiB.`);
  const put = (headers) => send(`/uploads/${encodeURIComponent(file.name)}`, { method: "PUT", body: file, headers });
  await put({ "If-None-Match": "*" }).catch((error) => {
    if (error.status !== 412) throw error;
    return confirm(`Replace the ${file.name} that you uploaded earlier?`) && put({});
  });
}

byId("picker").onchange = async ({ target }) => {
  const files = [...target.files];
  // Otherwise choosing the same file again would not count as a change.
  target.value = "";
  for (const file of files) {
    say("uploading", `Uploading ${file.name}`);
    await act(() => upload(file).catch(({ message }) => show({ error: `${file.name} was not uploaded. ${message}` })));
  }
  say("uploading", "");
};

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  act(async () => {
    const response = await send("/chat", { method: "POST", body: byId("message").value }).finally(poll);
    byId("message").value = "";
    // The same events come by polling, which also works after a reload.
    await response.body.cancel();
  });
};

byId("stop").onclick = () => act(() => send("/stop", { method: "POST" }).then(poll));

act(async () => poll());
