// The buttons that spawn a wave and save a trace.

import { NoAnswer, request } from "./api.js";
import { byId, clamp, count, sleep } from "./page.js";

const WAVE_MONSTERS_PER_M2 = 0.5;
const DOUBLE_CLICK_MS = 500;

/** Run `work`, and show its result in a note, or else why it could not do what `aim` says. */
export async function attempt(noteId, aim, work) {
  const note = byId(noteId);
  try {
    [note.textContent, note.className] = [(await work()) ?? "", ""];
  } catch (error) {
    const text =
      error instanceof NoAnswer
        ? `Not confirmed: ${error.message}. It may still ${aim}.`
        : `Could not ${aim}: ${error.message}.`;
    [note.textContent, note.className] = [text, "bad"];
  }
}

/** Return a handler that runs `work` once for a double click, and not while it is still running. */
function debounced(button, work) {
  button.addEventListener("click", (event) => event.detail > 1 && event.preventDefault());
  return async (event) => {
    const isRepeat = event.defaultPrevented || button.ariaDisabled === "true";
    event.preventDefault();
    if (isRepeat) return;
    button.ariaDisabled = true; // unlike `disabled`, this keeps the focus
    await Promise.all([work(), sleep(DOUBLE_CLICK_MS)]);
    button.ariaDisabled = false;
  };
}

export function setUpWaves(map) {
  byId("wave-kind").replaceChildren(...map.monsterKinds.map((name) => new Option(name, name)));
  const spawn = () => attempt("wave-note", "spawn the wave", () => spawnWave(map));
  byId("wave").onsubmit = debounced(byId("spawn"), spawn);
}

async function spawnWave({ camera, world }) {
  const [monsters, kind] = [byId("wave-count").valueAsNumber, byId("wave-kind").value];
  const [x, y] = [clamp(camera.x, 0, world.width), clamp(camera.y, 0, world.height)];
  const radius = Math.sqrt(monsters / WAVE_MONSTERS_PER_M2 / Math.PI);
  const body = { count: monsters, kind, centre: [x, y], radius };
  await request("v1/waves", { method: "POST", body });
  return `Spawned ${count(monsters)} × ${kind} at ${count(x)} m, ${count(y)} m.`;
}

export function setUpTrace() {
  const save = () => attempt("trace-note", "save the trace", saveTrace);
  byId("trace").onclick = debounced(byId("trace"), save);
}

async function saveTrace() {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await request("v1/ticks/trace", { read: "blob" }));
  link.download = "slowest-ticks.json";
  link.click();
  URL.revokeObjectURL(link.href);
}
