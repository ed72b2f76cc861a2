// Keeps the element #live current, and sends forms without leaving the page. All markup comes from the master, escaped there.
"use strict";

const pause = 2000;
// A master waits 15 seconds for a leader before it says that there is none.
const patience = 20000;

// morph makes a node like another in place, which keeps the focus, the selection and what is unfolded.
function morph(node, wanted) {
  if (node.nodeName !== wanted.nodeName) return node.replaceWith(wanted);
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue !== wanted.nodeValue) node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of node.getAttributeNames()) {
    if (name !== "open" && name !== "aria-busy" && !wanted.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
  const have = [...node.childNodes], want = [...wanted.childNodes];
  want.forEach((child, i) => (have[i] ? morph(have[i], child) : node.append(child)));
  have.slice(want.length).forEach((child) => child.remove());
}

let shownAt = new Date();

async function refresh() {
  const live = document.getElementById("live");
  let trouble = "The master does not answer.";
  try {
    const reply = await fetch(location.href, { signal: AbortSignal.timeout(patience) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    // A page that shows a failure gives way to the real one as soon as there is one.
    if (live ? reply.status === 401 : reply.ok) return location.reload();
    if (!live) return;
    if (reply.ok) {
      morph(live, page.getElementById("live"));
      [trouble, shownAt] = ["", new Date()];
    } else {
      trouble = [...page.querySelectorAll("#failure p")].map((p) => p.textContent.replace(/\.?$/, ".")).join(" ");
      trouble = trouble[0].toUpperCase() + trouble.slice(1);
    }
  } catch {
    if (!live) return;
  }
  const stale = document.getElementById("stale");
  const text = trouble && `${trouble} This is how things stood at ${shownAt.toLocaleTimeString()}.`;
  if (stale.textContent !== text) stale.textContent = text;
  stale.hidden = !trouble;
}

async function keepCurrent() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    if (!document.hidden) await refresh();
  }
}

// steps yields the JSON lines of the reply to a form, as they come.
async function* steps(reply) {
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let rest = "";
  for (let chunk; !(chunk = await reader.read()).done; ) {
    const lines = (rest + chunk.value).split("\n");
    rest = lines.pop();
    yield* lines.map((line) => JSON.parse(line));
  }
}

function say(place, kind, text) {
  place.replaceChildren(Object.assign(document.createElement("p"), { className: `outcome ${kind}`, textContent: text }));
}

async function send(form, button) {
  const place = form.querySelector(".result") ?? document.getElementById("notice");
  const body = new URLSearchParams(new FormData(form));
  if (button?.name) body.append(button.name, button.value);
  say(place, "busy", "Working…");
  try {
    const reply = await fetch(button?.getAttribute("formaction") ?? form.getAttribute("action"), { method: "POST", body });
    for await (const step of steps(reply)) {
      if (step.progress) {
        say(place, "busy", step.progress);
        continue;
      }
      if (step.reload) return location.reload();
      if (step.next) {
        sessionStorage.setItem("outcome", step.html);
        return location.assign(step.next);
      }
      place.innerHTML = step.html;
      place.scrollIntoView({ block: "nearest" });
      return void (document.getElementById("live") && refresh());
    }
  } catch {
    // The same as a reply that ends early.
  }
  say(place, "trouble", "The connection to the master was lost. The action may or may not have taken effect: look before you repeat it.");
}

document.addEventListener("submit", async (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  await send(form, event.submitter);
  form.ariaBusy = null;
});

document.addEventListener("change", async ({ target }) => {
  if (target.dataset.into && target.files.length) target.form.elements[target.dataset.into].value = await target.files[0].text();
});

document.addEventListener("DOMContentLoaded", () => {
  document.getElementById("notice").innerHTML = sessionStorage.getItem("outcome") ?? "";
  sessionStorage.removeItem("outcome");
  if (document.querySelector("#live, #failure")) keepCurrent();
});
