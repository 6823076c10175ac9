// A picture is sent once, at the slider's lowest value. A box is only ever suppressed by a better one, so hiding
// the weak boxes here gives what the server would answer at any higher threshold.
// Names come from users' files: they reach the page only as text nodes.

const $ = (id) => document.getElementById(id);
const percent = (fraction) => `${Math.round(fraction * 100)}%`;
const colour = (classId) => `hsl(${202 + classId * 137.508} 100% 72%)`; // golden turns, as in drawn pictures

let result = null;
let latestFile = null;

function element(tag, className, ...children) {
  const node = Object.assign(document.createElement(tag), { className });
  node.append(...children);
  return node;
}

function say(text, isError = false) {
  $("status").textContent = text;
  $("status").classList.toggle("error", isError);
}

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("the server cannot be reached");
  });
  if (response.ok) return response.json();
  const problem = await response.json().catch(() => ({ detail: `the server answered ${response.status}` }));
  throw new Error(problem.detail);
}

function boxAndRow({ class_id, class_name, confidence, xyxy }) {
  const sides = [result.width, result.height];
  const [left, top, right, bottom] = xyxy.map((value, i) => Math.min(100, Math.max(0, (100 * value) / sides[i % 2])));
  const box = element("div", "box", element("span", "", `${class_name} ${percent(confidence)}`));
  box.style.inset = `${top}% ${100 - right}% ${100 - bottom}% ${left}%`;
  box.classList.toggle("at-top", top < 6);
  box.classList.toggle("at-right", left > 80);

  const cells = [class_name, percent(confidence)].map((text) => element("span", "", text));
  const row = element("li", "", element("div", "row", ...cells));
  row.style.setProperty("--score", percent(confidence));
  row.onpointerenter = () => box.classList.add("pointed");
  row.onpointerleave = () => box.classList.remove("pointed");
  for (const node of [box, row]) node.style.setProperty("--colour", colour(class_id));
  return { box, row };
}

function render() {
  const threshold = $("threshold").valueAsNumber;
  const shown = (result?.detections ?? []).filter((found) => found.confidence > threshold).map(boxAndRow);
  $("percent").textContent = percent(threshold);
  $("picture").hidden = !result;
  $("invitation").hidden = Boolean(result);
  $("count").textContent = result ? `${shown.length} ${shown.length === 1 ? "object" : "objects"}` : "";
  $("list").replaceChildren(...shown.map(({ row }) => row));
  $("boxes").replaceChildren(...shown.map(({ box }) => box).reverse()); // the best on top
}

async function detect(file) {
  if (!file) return;
  latestFile = file;
  say(`Searching ${file.name}…`);
  const start = performance.now();
  const answer = await ask(`detect?threshold=${$("threshold").min}`, { method: "POST", body: file }).catch((e) => e);
  if (file !== latestFile) return;
  if (answer instanceof Error) {
    result = null;
    say(`${file.name}: ${answer.message}`, true);
  } else {
    result = answer;
    URL.revokeObjectURL($("photo").src);
    Object.assign($("photo"), { src: URL.createObjectURL(file), alt: file.name });
    $("picture").style.setProperty("--ratio", result.width / result.height);
    say(`${file.name} · ${result.width}×${result.height} · ${Math.round(performance.now() - start)} ms`);
  }
  render();
}

async function describeModel() {
  const { model, size, classes, device, threshold } = await ask("health");
  $("model").textContent = [model, size.join("×"), `${classes} ${classes === 1 ? "class" : "classes"}`, device].join(" · ");
  $("threshold").value = threshold;
  render();
}

$("threshold").oninput = render;
$("photo").onerror = () => say(`${$("photo").alt}: this browser cannot show the picture, only its boxes`, true);
$("file").onchange = ({ target }) => {
  detect(target.files[0]);
  target.value = ""; // so that the same file can be chosen again
};
document.onpaste = (event) => detect(event.clipboardData.files[0]);
document.ondragover = document.ondragleave = document.ondrop = (event) => {
  event.preventDefault();
  document.body.classList.toggle("dragging", event.type === "dragover");
  if (event.type === "drop") detect(event.dataTransfer.files[0]);
};

render();
describeModel().catch((error) => say(error.message, true));
