// Uploading what is dropped or chosen. One drop is one request, so that a scan is read whole.

import { byId, csrf, toast } from "./page.js";

const MOST_LISTED = 10;
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

// Leaving the page would end what is still being listed or sent, so the browser asks first.
let unfinished = 0;
addEventListener("beforeunload", (event) => unfinished && event.preventDefault());

/** Each file under an entry, with its path. */
async function filesUnder(entry) {
  if (entry.isFile) return [[await new Promise((ok, fail) => entry.file(ok, fail)), entry.fullPath.slice(1)]];
  const [reader, found] = [entry.createReader(), []];
  for (let batch; (batch = await new Promise((ok, fail) => reader.readEntries(ok, fail))).length; ) {
    found.push(...(await Promise.all(batch.map(filesUnder))).flat());
  }
  return found;
}

function upload(files) {
  if (!files.length) return toast("There are no files in that.", true);
  const card = byId("upload").content.firstElementChild.cloneNode(true);
  const [title, progress, list] = card.children;
  const megabytes = files.reduce((sum, [file]) => sum + file.size, 0) / 1e6;
  const name = `${files.length === 1 ? files[0][1] : counted(files.length, "file")}, ${megabytes.toFixed(1)} MB`;
  const say = (state) => (title.textContent = `${name}: ${state}`);
  const line = (content, className = "") =>
    list.appendChild(Object.assign(document.createElement("li"), { className })).append(content);
  const fail = (detail) => {
    say("not taken in");
    line(detail, "complaint");
  };

  const [form, request] = [new FormData(), new XMLHttpRequest()]; // `fetch` cannot tell an upload's progress
  for (const [file, path] of files) form.append("file", file, path);
  const url = new URL("/api/v1/cases", location);
  const reference = byId("reference").value.trim();
  if (reference) url.searchParams.set("reference", reference);
  if (!byId("deliver").checked) url.searchParams.set("deliver", "false");
  for (const id of ["patient_id", "patient_name"]) {
    const value = byId(id).value.trim();
    if (value) url.searchParams.set(id, id === "patient_name" ? value.replace(/\s*,\s*/, "^") : value);
    byId(id).value = ""; // so that the next drop is not filed under this patient
  }
  request.open("POST", url);
  request.setRequestHeader("X-CSRF-Token", csrf);
  request.responseType = "json";
  request.upload.onprogress = ({ loaded, total }) => {
    progress.value = loaded / total;
    say(loaded < total ? `${Math.floor((100 * loaded) / total)}% sent` : "being stored");
  };
  request.onloadend = () => {
    unfinished -= 1;
    progress.remove();
  };
  request.onerror = () => fail("The connection broke, or a file could not be read. It is safe to try again.");
  request.onload = () => {
    if (request.status !== 200) return fail(request.response?.detail ?? `The server answered ${request.status}.`);
    const { cases, skipped } = request.response;
    say(counted(cases.length, "case"));
    for (const { id, name: source, accession_number: accession } of cases) {
      const textContent = `Open case ${id.slice(0, 8)}: ${source}${accession ? `, accession ${accession}` : ""}`;
      line(Object.assign(document.createElement("a"), { href: `/cases/${id}`, textContent }));
    }
    for (const { files, reason } of skipped.slice(0, MOST_LISTED)) line(`Skipped ${files[0]}: ${reason.message}`, "faint");
    if (skipped.length > MOST_LISTED) line(`Skipped ${skipped.length - MOST_LISTED} more.`, "faint");
  };
  say("sending");
  byId("uploads").prepend(card);
  unfinished += 1;
  request.send(form);
}

for (const button of document.querySelectorAll("[data-choose]")) {
  const input = byId(button.dataset.choose);
  button.onclick = () => input.click();
  input.onchange = () => {
    upload([...input.files].map((file) => [file, file.webkitRelativePath || file.name]));
    input.value = "";
  };
}

// The whole page takes a drop: a near miss would have the browser open the file instead.
document.addEventListener("dragover", (event) => {
  event.preventDefault();
  byId("drop").classList.add("over");
});
document.addEventListener("dragleave", () => byId("drop").classList.remove("over"));
document.addEventListener("drop", (event) => {
  event.preventDefault();
  byId("drop").classList.remove("over");
  const items = [...event.dataTransfer.items].filter((item) => item.kind === "file");
  const found = items.map((item) => {
    const [entry, file] = [item.webkitGetAsEntry(), item.getAsFile()];
    return entry?.isDirectory ? filesUnder(entry) : [[file, file.name]];
  });
  unfinished += 1;
  Promise.all(found)
    .then((lists) => upload(lists.flat()))
    .catch((error) => toast(`A file could not be read: ${error.message}`, true))
    .finally(() => (unfinished -= 1));
});
