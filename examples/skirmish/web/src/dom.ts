import type { Art } from "./draw/art";

export function element(id: string): HTMLElement;
export function element<T extends HTMLElement>(id: string, type: new () => T): T;
export function element(id: string, type = HTMLElement): HTMLElement {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`index.html has no ${type.name} #${id}`);
  return found;
}

export function setText(id: string, text: string): void {
  const target = element(id);
  if (target.textContent !== text) target.textContent = text;
}

const shown = new Map<string, Art>();

export function setPicture(id: string, art: Art): void {
  if (shown.get(id) === art) return;
  shown.set(id, art);
  const canvas = Object.assign(element(id, HTMLCanvasElement), {
    width: art.width,
    height: art.height,
  });
  canvas.getContext("2d")?.drawImage(art, 0, 0);
}
