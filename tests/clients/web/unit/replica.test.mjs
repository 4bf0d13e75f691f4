// What the traces do not judge: smoothing, and some rare turns of the replica and of prediction.

import assert from "node:assert/strict";
import { test } from "node:test";

import { FrameBuilder } from "../../../../clients/web/dist/frame.js";
import { Controls, InputHistory } from "../../../../clients/web/dist/prediction/inputs.js";
import { FREE_MOVEMENT, Mover } from "../../../../clients/web/dist/prediction/movement.js";
import { Predictor } from "../../../../clients/web/dist/prediction/predictor.js";
import { Clock } from "../../../../clients/web/dist/replication/clock.js";
import { Geometry } from "../../../../clients/web/dist/replication/grid.js";
import { Logs } from "../../../../clients/web/dist/replication/logs.js";
import { Replica } from "../../../../clients/web/dist/replication/replica.js";

const M = 1024;
const GEOMETRY = new Geometry({
  origin: [0, 0],
  size: [64 * M, 64 * M],
  sync_cell: 64 * M,
  fields: [["kind", 0]],
});

/** At 20 ticks a second, smoothing lasts three ticks. */
function newReplica() {
  const replica = new Replica(GEOMETRY, new Clock(20, 1, 0, 0), new Logs(), {});
  const apply = (version, ...entries) => {
    replica.apply(
      { version },
      [{ key: 0, layer: 0, kind: 0, gap: 1, parts: 0, entries }],
      version / 20,
    );
  };
  const record = (id, version, x) => {
    return {
      type: "record",
      id,
      version,
      x: x * M,
      y: 0,
      vx: M,
      vy: 0,
      words: GEOMETRY.defaultWords,
    };
  };
  return { replica, frames: new FrameBuilder(replica), apply, record };
}

test("an entity's correction is blended in over 150 ms, and a teleport is not", () => {
  const { frames, apply, record } = newReplica();
  const drawnAt = (tick) => frames.build(tick, null).columns.x[0];
  apply(0, record(5, 0, 10));
  apply(4, record(5, 4, 17));
  assert.deepEqual([4, 5.5, 7, 9].map(drawnAt), [14, 17, 20, 22]);
  apply(5.5, record(5, 5.5, 20));
  assert.deepEqual([5.5, 8.5].map(drawnAt), [17, 23]);
  apply(10, record(5, 10, 40));
  assert.equal(drawnAt(10), 40);
});

test("a frame has the player where it is predicted, in its index too", () => {
  const { frames, apply, record } = newReplica();
  apply(0, record(5, 0, 10), record(6, 0, 20), record(7, 0, 30));
  frames.build(0, null);
  apply(1, { type: "removal", id: 5, reason: "died" });
  const frame = frames.build(1, { id: 7, position: [50, 60] });
  assert.deepEqual([[...frame.columns.x], frame.ownRow], [[21, 50], 1]);
  assert.deepEqual([5, 6, 8].map(frame.rowOf), [-1, 0, -1]);
  assert.deepEqual([...frame.grid.queryRadius(50, 60, 1)], [1]);
  assert.equal(frames.build(1, { id: 5, position: [0, 0] }).ownRow, -1);
});

test("a misprediction is mended at up to 12 m/s, and one over 8 m at once", () => {
  const inputs = new InputHistory(6);
  inputs.add(new Controls().takeInput());
  const header = (tick, x) => ({ tick, inputTicks: 0, speed: 0, viewX: x * M, viewY: 0 });
  const predictor = new Predictor(GEOMETRY, 1, inputs, null, [], header(-1, 0));
  const shownAt = (frame) => predictor.predictSmoothly(1, frame / 60)[0] / M;
  predictor.onPacket(header(1, 10), { ...FREE_MOVEMENT });
  assert.equal(shownAt(0), 10);
  predictor.onPacket(header(2, 14), { ...FREE_MOVEMENT });
  const path = Array.from({ length: 70 }, (_, frame) => shownAt(frame + 1));
  const steps = path.map((x, at) => x - (path[at - 1] ?? 10));
  assert.ok(steps.every((step) => step >= 0 && step < 0.2001) && steps[0] > 0.19);
  assert.equal(path.at(-1), 14);
  predictor.onPacket(header(3, 23), { ...FREE_MOVEMENT });
  assert.equal(shownAt(71), 23);
});

test("a migrating entity whose record never comes is kept for 800 ms", () => {
  const { replica, apply, record } = newReplica();
  const keyframe = {
    key: 1,
    layer: 0,
    kind: 1,
    parts: 1,
    checksum: 0,
    checksumBits: 32,
    entries: [],
  };
  replica.apply({ version: 0 }, [keyframe], 0);
  apply(0, record(5, 0, 10));
  apply(1, { type: "migration", id: 5, destination: 1 });
  const heldAt = (version) => {
    replica.apply({ version }, [keyframe], version / 20);
    return replica.entities.shown.has(5);
  };
  assert.deepEqual([2, 16, 17].map(heldAt), [true, true, false]);
});

test("a dash that the server has yet to hear of starts its cooldown", () => {
  const mover = new Mover(FREE_MOVEMENT, 0, [{ distance: 100, steps: 2, cooldownSteps: 5 }]);
  const dash = Int8Array.of(0, 0, 1, 0);
  const moves = Array.from({ length: 8 }, (_, step) => mover.step(step, dash, true)[0]);
  assert.deepEqual(moves, [50, 50, 0, 0, 0, 50, 50, 0]);
});
