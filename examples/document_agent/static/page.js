// All that comes from the model or the sandbox goes into the page as text, never as markup.
const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function show(node) {
  byId("log").append(node);
  node.scrollIntoView({ block: "nearest" });
}

function showEvent({ text, error, input, output, blocked }) {
  if (error) return show(element("p", { className: "error" }, error));
  if (text) return show(element("p", {}, text));
  const denials = blocked.map(({ layer, action, target, hint }) =>
    element("div", { className: "blocked" }, `Blocked (${layer}): ${action} ${target}. ${hint}`),
  );
  const panes = [`$ ${input}`, output].filter(Boolean).map((content) => element("pre", {}, content));
  show(element("div", { className: "call" }, ...panes, ...denials));
}

async function send(url, options) {
  const response = await fetch(url, options);
  if (!response.ok) throw new Error(await response.text());
  return response;
}

/** Runs what the user asked for, says if it failed, and then shows the files as they are. */
async function act(work) {
  for (const step of [work, refresh]) await step().catch((error) => showEvent({ error: error.message }));
}

function fileItem(directory, name) {
  const url = `/files/${directory}${encodeURIComponent(name.toWellFormed())}`;
  const onclick = () => act(() => send(url, { method: "DELETE" }));
  return element(
    "li",
    {},
    element("a", { href: url, target: "_blank" }, name),
    element("a", { href: `${url}?download` }, "download"),
    directory ? "" : element("button", { onclick }, "delete"),
  );
}

async function refresh() {
  const { model, recorded, uploads, results } = await (await send("/state")).json();
  byId("model").textContent = recorded ? "No model is configured, so this replays a recorded script." : model;
  byId("uploads").replaceChildren(...uploads.map((name) => fileItem("uploads/", name)));
  byId("results").replaceChildren(...results.map((name) => fileItem("", name)));
  const picture = results.findLast((name) => /\.(png|jpe?g)$/i.test(name));
  byId("preview").hidden = !picture;
  if (picture) byId("preview").src = `/files/${encodeURIComponent(picture.toWellFormed())}?${Date.now()}`;
}

async function chat(message) {
  show(element("p", { className: "user" }, message));
  const response = await send("/chat", { method: "POST", body: message });
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let rest = "", piece; !(piece = await reader.read()).done; ) {
    const lines = (rest + piece.value).split("\n");
    rest = lines.pop();
    lines.forEach((line) => showEvent(JSON.parse(line)));
  }
}

byId("picker").onchange = ({ target }) =>
  act(async () => {
    for (const file of target.files) {
      await send(`/uploads/${encodeURIComponent(file.name)}`, { method: "PUT", body: file });
    }
    target.value = "";
  });

byId("ask").onsubmit = (event) => {
  event.preventDefault();
  const message = byId("message").value;
  byId("message").value = "";
  act(() => chat(message));
};

act(async () => {});
