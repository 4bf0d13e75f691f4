// Connects, and then runs the frame: read the replica, send the inputs, draw.

import { connect } from "./connection";
import { Controls } from "./controls";
import { element } from "./dom";
import { Canvas } from "./draw/canvas";
import { Minimap } from "./draw/minimap";
import { Scene } from "./draw/scene";
import { announce, Menu, NetworkPanel, showPlayer, showState } from "./hud";
import { Player } from "./player";
import type { Message, Rules } from "./rules";

async function play(): Promise<void> {
  const canvas = await Canvas.create(element("world", HTMLCanvasElement));
  const client = await connect(showState);
  Object.assign(globalThis, { client }); // Try `client.stats` in the browser's console.

  const controls = new Controls();
  const player = new Player(client);
  const scene = new Scene(canvas, client, player);
  const minimap = new Minimap(element("minimap", HTMLCanvasElement));
  const panel = new NetworkPanel();
  const menu = new Menu(player, (choice) => {
    if (client.isConnected) client.send(choice);
  });
  let rules: Rules | undefined;

  function readMessages(): void {
    for (const message of client.messages() as Message[]) {
      if (message.rules) rules = message.rules;
      if (message.choose) menu.open({ isRequired: true });
      if (message.kills) announce("Your team has slain an enemy");
      if (message.announcement) announce(message.announcement);
    }
  }

  function runFrame(nowMs: number): void {
    requestAnimationFrame(runFrame);
    readMessages();
    if (!rules || !client.isConnected) return; // The last picture stays.
    const nowS = nowMs / 1000;
    const [frame, changes] = [client.frame(), client.changes()];
    player.observe(frame, changes);
    player.act(controls.read(), frame, rules, nowS);
    scene.draw(frame, changes, rules, nowS);
    minimap.draw(client, frame, rules, nowS);
    showPlayer(player, rules, nowS);
    panel.update(client, nowS);
  }
  requestAnimationFrame(runFrame);
}

element("retry").addEventListener("click", () => {
  location.reload();
});
play().catch((error: unknown) => {
  showState("refused", error instanceof Error ? error.message : String(error));
});
