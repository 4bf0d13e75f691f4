// Turns the keyboard, the mouse and two thumbs into one `Intent` for each frame.

import type { Point } from "hordegrid-client";
import { element } from "./dom";

export type Action = "primary" | "secondary" | "special";

export interface Intent {
  move: Point;
  /** In radians. */
  aim: number;
  actions: Set<Action>;
}

// `code` names a key's place, so these work on any keyboard layout.
const DIRECTIONS: Partial<Record<string, Point>> = {
  KeyW: [0, -1],
  KeyA: [-1, 0],
  KeyS: [0, 1],
  KeyD: [1, 0],
  ArrowUp: [0, -1],
  ArrowLeft: [-1, 0],
  ArrowDown: [0, 1],
  ArrowRight: [1, 0],
};
const ACTIONS: Partial<Record<string, Action>> = {
  Mouse0: "primary",
  Mouse2: "secondary",
  KeyE: "secondary",
  Space: "special",
  primary: "primary",
  secondary: "secondary",
  special: "special",
};
const STICK_PIXELS = 40;
const DEAD_ZONE = 0.2;

export class Controls {
  private readonly held = new Set<string>();
  /** Pressed since the last frame, so that a tap between two frames counts. */
  private readonly tapped = new Set<string>();
  private readonly moveStick = new Stick(element("move-stick"));
  private readonly aimStick = new Stick(element("aim-stick"));
  private aim = 0;

  constructor() {
    this.listenToKeyboard();
    this.listenToMouse();
    this.listenToButtons();
    const showTouch = (isTouch: boolean) => document.body.classList.toggle("touch", isTouch);
    showTouch(matchMedia("(pointer: coarse)").matches);
    addEventListener("pointerup", (event) => showTouch(event.pointerType === "touch"));
    // A window that loses the focus never hears that its keys were released.
    addEventListener("blur", () => {
      this.held.clear();
    });
  }

  read(): Intent {
    let [x, y] = this.moveStick.tilt;
    const actions = new Set<Action>();
    for (const code of new Set([...this.held, ...this.tapped])) {
      const [dx, dy] = DIRECTIONS[code] ?? [0, 0];
      [x, y] = [x + dx, y + dy];
      const action = ACTIONS[code];
      if (action) actions.add(action);
    }
    this.tapped.clear();
    // The right thumb aims and attacks. Without it, the player faces the way that the left one points.
    const pointing = [this.aimStick, this.moveStick].find((stick) => stick.isTilted);
    if (pointing) this.aim = Math.atan2(pointing.tilt[1], pointing.tilt[0]);
    if (this.aimStick.isTilted) actions.add("primary");
    return { move: [x, y], aim: this.aim, actions };
  }

  private press(code: string): void {
    this.held.add(code);
    this.tapped.add(code);
  }

  private listenToKeyboard(): void {
    addEventListener("keydown", (event) => {
      const isForPage = event.ctrlKey || event.metaKey || document.querySelector("dialog[open]");
      if (isForPage || !(event.code in DIRECTIONS || event.code in ACTIONS)) return;
      event.preventDefault();
      this.press(event.code);
    });
    addEventListener("keyup", (event) => this.held.delete(event.code));
  }

  private listenToMouse(): void {
    element("world").addEventListener("mousedown", (event) => {
      this.press(`Mouse${event.button}`);
    });
    addEventListener("mouseup", (event) => this.held.delete(`Mouse${event.button}`));
    addEventListener("contextmenu", (event) => {
      event.preventDefault();
    });
    addEventListener("pointermove", ({ pointerType, clientX, clientY }) => {
      if (pointerType === "touch") return;
      this.aim = Math.atan2(clientY - innerHeight / 2, clientX - innerWidth / 2);
    });
  }

  private listenToButtons(): void {
    for (const action of ["primary", "secondary", "special"]) {
      const button = element(action);
      button.addEventListener("pointerdown", (event) => {
        button.setPointerCapture(event.pointerId);
        this.press(action);
      });
      button.addEventListener("lostpointercapture", () => this.held.delete(action));
    }
  }
}

/** A thumb stick that is centred wherever the thumb lands in its zone. */
class Stick {
  tilt: Point = [0, 0];
  private thumb: { id: number; x: number; y: number } | null = null;

  constructor(zone: HTMLElement) {
    const show = (name: string, pixels: number) => {
      zone.style.setProperty(name, `${pixels}px`);
    };
    zone.addEventListener("pointerdown", ({ pointerId, clientX, clientY, offsetX, offsetY }) => {
      if (this.thumb) return;
      this.thumb = { id: pointerId, x: clientX, y: clientY };
      zone.setPointerCapture(pointerId);
      show("--x", offsetX);
      show("--y", offsetY);
    });
    zone.addEventListener("pointermove", ({ pointerId, clientX, clientY }) => {
      if (pointerId !== this.thumb?.id) return;
      const [dx, dy] = [clientX - this.thumb.x, clientY - this.thumb.y];
      const length = Math.max(Math.hypot(dx, dy), STICK_PIXELS);
      this.tilt =
        Math.hypot(dx, dy) < DEAD_ZONE * STICK_PIXELS ? [0, 0] : [dx / length, dy / length];
      show("--dx", this.tilt[0] * STICK_PIXELS);
      show("--dy", this.tilt[1] * STICK_PIXELS);
    });
    zone.addEventListener("lostpointercapture", ({ pointerId }) => {
      if (pointerId !== this.thumb?.id) return;
      [this.thumb, this.tilt] = [null, [0, 0]];
      zone.removeAttribute("style");
    });
  }

  get isTilted(): boolean {
    return this.tilt.some(Boolean);
  }
}
