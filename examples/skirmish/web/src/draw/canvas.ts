// An immediate-mode canvas over PixiJS: each frame lists its sprites, back to front, in metres.
// They share one texture and one ParticleContainer, so thousands of them are a single draw call.

import "pixi.js/unsafe-eval"; // Despite its name, this makes PixiJS work where `eval` is forbidden.
import {
  Application,
  CanvasSource,
  Particle,
  ParticleContainer,
  Rectangle,
  Texture,
} from "pixi.js";
import type { Point } from "hordegrid-client";
import { ART, type Art, DIGIT_ART, PIXELS_PER_M } from "./art";

/** The distance from the player to a corner of the screen. The server's view radius covers it. */
const SIGHT_M = 34;
const ATLAS_PIXELS = 2048;

export interface Style {
  scale?: number;
  scaleX?: number;
  rotation?: number;
  tint?: number;
  alpha?: number;
}

export class Canvas {
  /** The part of the world that is on screen. */
  readonly view = new Rectangle();
  private readonly textures = packAtlas([...Object.values(ART), ...DIGIT_ART]);
  private readonly pool: Particle[] = [];
  private readonly sprites = new ParticleContainer({
    dynamicProperties: { vertex: true, position: true, rotation: true, uvs: true, color: true },
  });

  static async create(canvas: HTMLCanvasElement): Promise<Canvas> {
    const app = new Application();
    await app.init({ canvas, preference: "webgl", background: "#14121f", autoStart: false });
    return new Canvas(app);
  }

  private constructor(private readonly app: Application) {
    app.stage.addChild(this.sprites);
  }

  begin([x, y]: Point): void {
    const density = Math.min(devicePixelRatio, 2);
    const [width, height] = [Math.round(innerWidth * density), Math.round(innerHeight * density)];
    if (width !== this.app.screen.width || height !== this.app.screen.height) {
      this.app.renderer.resize(width, height);
    }
    // A whole number of screen pixels for each pixel of art keeps it sharp, and the tiles seamless.
    const zoom = PIXELS_PER_M * Math.ceil(Math.hypot(width, height) / 2 / SIGHT_M / PIXELS_PER_M);
    const [left, top] = [Math.round(x * zoom - width / 2), Math.round(y * zoom - height / 2)];
    this.view.set(left / zoom, top / zoom, width / zoom, height / zoom);
    this.sprites.scale.set(zoom);
    this.sprites.position.set(-left, -top);
    this.sprites.particleChildren.length = 0;
  }

  /** Draws a picture with its middle at the point. */
  draw(art: Art, x: number, y: number, style: Style = {}): void {
    const { scale = 1, scaleX = scale, rotation = 0, tint = 0xffffff, alpha = 1 } = style;
    const texture = this.textures.get(art) ?? Texture.EMPTY;
    const drawn = this.sprites.particleChildren;
    const sprite = (this.pool[drawn.length] ??= new Particle({
      texture,
      anchorX: 0.5,
      anchorY: 0.5,
    }));
    sprite.texture = texture;
    sprite.x = x;
    sprite.y = y;
    sprite.scaleX = scaleX / PIXELS_PER_M;
    sprite.scaleY = scale / PIXELS_PER_M;
    sprite.rotation = rotation;
    sprite.tint = tint;
    sprite.alpha = alpha;
    drawn.push(sprite);
  }

  fill(left: number, top: number, width: number, height: number, tint: number, alpha = 1): void {
    const style = { scaleX: width * PIXELS_PER_M, scale: height * PIXELS_PER_M, tint, alpha };
    this.draw(ART.pixel, left + width / 2, top + height / 2, style);
  }

  end(): void {
    this.app.render();
  }
}

function packAtlas(pictures: Art[]): Map<Art, Texture> {
  const height = Math.max(...pictures.map((art) => art.height)) + 2;
  const resource = Object.assign(document.createElement("canvas"), { width: ATLAS_PIXELS, height });
  const source = new CanvasSource({ resource, scaleMode: "nearest" });
  const textures = new Map<Art, Texture>();
  let x = 1;
  for (const art of pictures) {
    if (x + art.width > ATLAS_PIXELS) throw new Error("The art does not fit: raise ATLAS_PIXELS.");
    source.context2D.drawImage(art, x, 1);
    textures.set(art, new Texture({ source, frame: new Rectangle(x, 1, art.width, art.height) }));
    x += art.width + 2;
  }
  return textures;
}
