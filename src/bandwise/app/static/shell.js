// On every page: files dropped or chosen are copied into the folder.

// The token is in a cookie by now, and should not stay in the history or in a screenshot.
const here = new URL(location);
if (here.searchParams.has("token")) {
  here.searchParams.delete("token");
  history.replaceState(history.state, "", here);
}

async function filesIn(entry) {
  if (entry.name.startsWith(".")) return [];
  if (entry.isFile) return [[entry.fullPath.slice(1), await new Promise((...ends) => entry.file(...ends))]];
  const reader = entry.createReader();
  const files = [];
  for (let batch; (batch = await new Promise((...ends) => reader.readEntries(...ends))).length; ) {
    for (const inner of batch) files.push(...(await filesIn(inner)));
  }
  return files;
}

// Resolves to the reason for a refusal, or to nothing.
function send(name, file, onProgress) {
  return new Promise((resolve) => {
    const request = new XMLHttpRequest();
    request.open("PUT", "/api/upload/" + name.split("/").map(encodeURIComponent).join("/"));
    request.upload.onprogress = (event) => onProgress(event.loaded);
    request.onload = () => resolve(request.status === 200 ? null : request.responseText);
    request.onerror = () => resolve(`${name} could not be added. Check that bandwise is still running.`);
    request.send(file);
  });
}

async function addFiles(files) {
  if (!files.length) return;
  const total = files.reduce((sum, [, file]) => sum + file.size, 0) || 1;
  const update = Quasar.Notify.create({ group: false, timeout: 0, spinner: true, message: "Adding files" });
  const refusals = [];
  let sent = 0;
  for (const [name, file] of files) {
    const refusal = await send(name, file, (bytes) =>
      update({ caption: `${Math.round((100 * (sent + bytes)) / total)}% · ${name}` }),
    );
    if (refusal) refusals.push(refusal);
    sent += file.size;
  }
  const added = files.length - refusals.length;
  update({ spinner: false, timeout: 3000, caption: "", message: `Added ${added} file${added === 1 ? "" : "s"}.` });
  if (refusals.length) {
    Quasar.Notify.create({
      type: "negative",
      timeout: 0,
      message: refusals[0],
      caption: refusals.length > 1 ? `${refusals.length - 1} more could not be added either.` : "",
      actions: [{ label: "Close", color: "white", noCaps: true }],
    });
  }
  emitEvent("files_added", files.map(([name]) => name));
}

function chooseFiles() {
  const input = Object.assign(document.createElement("input"), { type: "file", multiple: true });
  input.onchange = () => addFiles([...input.files].map((file) => [file.name, file]));
  input.click();
}

const holdsFiles = (event) => event.dataTransfer.types.includes("Files");
addEventListener("dragover", (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.add("dropping");
});
addEventListener("dragleave", (event) => event.relatedTarget || document.body.classList.remove("dropping"));
addEventListener("drop", async (event) => {
  if (!holdsFiles(event)) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  // The items are gone after the first await.
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const lists = items.map((item) => {
    const entry = item.webkitGetAsEntry();
    return entry ? filesIn(entry) : [[item.getAsFile().name, item.getAsFile()]];
  });
  addFiles((await Promise.all(lists)).flat());
});

window.bandwise = { chooseFiles };
