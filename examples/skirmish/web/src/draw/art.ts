// All the art, painted into small canvases when the page loads. Figures face right.

export const PIXELS_PER_M = 8;
export const TILE_PIXELS = 16;

export const COLOURS = {
  white: 0xffffff,
  ink: 0x14121f,
  gold: 0xffd44d,
  spark: 0xffe9b0,
  hurt: 0xff8a7a,
  ice: 0xaef2ff,
  magic: 0xb266ff,
};

const OUTLINE = "#14121f";
// prettier-ignore
const PALETTE: Record<string, string> = {
  k: OUTLINE, w: "#ffffff", S: "#d5dde8", s: "#94a1b8", D: "#565c78", d: "#383b54",
  B: "#b07d48", b: "#6f4629", f: "#f2c29b", y: "#ffd44d", o: "#e08e2b", G: "#6cc058", g: "#37803f",
  N: "#f1e9d2", n: "#b3a888", I: "#aef2ff", i: "#3fa6b8", P: "#9a55e0", p: "#542a8c", e: "#ff5a3c",
};
const RED = { T: "#f0483e", t: "#a32438" };
const BLUE = { T: "#3f94ff", t: "#2650b5" };
const BROWN = { S: "#f0cf9c", s: "#c98f4e", D: "#8f5a2e", e: OUTLINE };

const KNIGHT = `
  ..TTTT......
  .TTtssss....
  .Tt.sSSSSs..
  .t..sSSSSS..
  ....sSkkkk..
  ....sSSSkS..
  ..SSdssssSS.
  .sSSTTTyTSSs
  .sssTTyyyTss
  ..D.TTTyTT.D
  ....ttbbtt..
  ....TTTTTT..
  ....ss..ss..
  ....DD..DD..`;
const ROGUE = `
  ....TTT.....
  ..tTTTTTT...
  ...tTTTTTT..
  ...tTkkkkT..
  ...tTkwkwk..
  ...ttDDDDD..
  ..ttTTTTTt..
  .ttdDDbDDd..
  .ttfdDDbDDf.
  tt..bbyybb..
  t...dDDDDd..
  ....dd..dd..
  ....bb..bb..`;
const RANGER = `
  ..w.........
  ..wwGGG.....
  ...GGGGGG...
  ..gggggggggg
  ....Bfffff..
  .N..Bfkfkf..
  .BN.Bfffff..
  .bBTTTTTTT..
  .bbTTbTTTTT.
  ..ftTTbTTtf.
  ....bbyybb..
  ....tTTTTt..
  ....gg..gg..
  ....bb..bb..`;
const WOLF = `
  .........D.D...
  S........sDs...
  sS......Tssss..
  .sD.DDDDTssesSk
  ..DssssssTsSSSS
  ...ssssssTSS.w.
  ...sDSSSsSS....
  ..sD.D..s.D....
  ..S..D..S..D...`;
const SKELETON = `
  ..NNNNN...s
  .nNNNNNN..s
  .nNkkNkk..s
  .nNkeNke..s
  ..nNNkNN..s
  ...NkNk..bbb
  .NNnNNnNNNb
  .N.NkkN....
  .n.nNNn....
  ...NnnN....
  ...N..N....
  ..nN..nN...`;
const ARCHER = `
  ...iiii..I..
  ..iiIIii.wI.
  ..iNNNNi.w.I
  ..iNkNki.w.I
  ..iNNNNi.w.I
  ..diNkNiNNNI
  .diiiiii.w.I
  .diiIiii.w.I
  .diiIiii.wI.
  .ddiiiid.I..
  .d.N..N.....
  ...n..n.....`;
const LICH = `
  ....y.y.y.y...GG
  ....yyyyyyy..GwwG
  ...pNNNNNNNp.GwwG
  ...pNkkNkkNp..GG
  ...pNkGNkGNp..bb
  ...ppNNkNNpp..b.
  .yy.pNkNkNp.y.b.
  yPPPppNNNppPPyb.
  pPPPPpyyypPPPNb.
  pPpPPPpGpPPpPNb.
  pPpPPPPyPPPp..b.
  NNppPPPyPPPp..b.
  ..ppPPPyPPPpp.b.
  ..ppPPPyPPPpp.b.
  .pppPPpypPPpp.b.
  .p.pp.ppp.pp.pb.`;
const SWORD = "..y........ .byssssssS. bbySSSSSSSw ..y........";
const DAGGER = "..y.... bbySSSw ..y....";
const BOW = "NB... w.B.. w..B. w..B. w..bb w..B. w..B. w.B.. NB...";
const SHIELD = "SSSSSSS SiiyiiS SiyyyiS SiiyiiS SiiyiiS .SiiiS. ..SiS.. ...S...";
const STAR = "...y... ...y... yyywyyy .yywyy. ..yyy.. .yo.oy. .o...o.";
const DASH = "I...w... II..ww.. .II..ww. ..II..ww .II..ww. II..ww.. I...w...";
const CLOUD = "...SS... .SSwwS.. SSwwSSSS SSSSSSSs .ssSSss.";
const FLAG = "yTTTTTT bTTwwTT bTTwTT. bttttt. b...... b......";
const COIN = ".yyyy. ywyyyo ywyoyo yyyoyo yyyyyo .oooo.";
const BONES = ".NNN.... NkNkN..n NNNNN.n. .N.N.n..";
const DIGITS = [
  "www w.w w.w w.w www",
  ".w. ww. .w. .w. www",
  "www ..w www w.. www",
  "www ..w .ww ..w www",
  "w.w w.w www ..w ..w",
  "www w.. www ..w www",
  "www w.. www w.w www",
  "www ..w ..w .w. .w.",
  "www w.w www w.w www",
  "www w.w www ..w www",
];

type Fill = (colour: string, x: number, y: number, width?: number, height?: number) => void;

function paint(width: number, height: number, painter: (fill: Fill) => void): HTMLCanvasElement {
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const context = canvas.getContext("2d");
  if (!context) throw new Error("This browser cannot draw on a canvas.");
  painter((colour, x, y, width = 1, height = 1) => {
    context.fillStyle = colour;
    context.fillRect(x, y, width, height);
  });
  return canvas;
}

/** Paints rows of palette letters, with an outline. */
function figure(text: string, colours: Record<string, string> = {}): HTMLCanvasElement {
  const rows = text.trim().split(/\s+/);
  const pixels = rows.flatMap((row, y) =>
    Array.from(row, (letter, x) => ({
      x: x + 1,
      y: y + 1,
      colour: colours[letter] ?? PALETTE[letter],
    })),
  );
  return paint(Math.max(...rows.map((row) => row.length)) + 2, rows.length + 2, (fill) => {
    for (const { x, y, colour } of pixels) {
      if (!colour) continue;
      fill(OUTLINE, x - 1, y, 3, 1);
      fill(OUTLINE, x, y - 1, 1, 3);
    }
    for (const { x, y, colour } of pixels) if (colour) fill(colour, x, y);
  });
}

/** Paints a square pixel by pixel. `colourAt` gets offsets from the middle, from -1 to 1. */
function shape(size: number, colourAt: (x: number, y: number) => string | false) {
  return paint(size, size, (fill) => {
    for (let y = 0; y < size; y++) {
      for (let x = 0; x < size; x++) {
        const colour = colourAt((2 * x + 1) / size - 1, (2 * y + 1) / size - 1);
        if (colour) fill(colour, x, y);
      }
    }
  });
}

/** A number from 0 to 1 that looks random, and is always the same for the same point. */
export function noise(x: number, y: number): number {
  const value = Math.sin(x * 127.1 + y * 311.7) * 43758.5453;
  return value - Math.floor(value);
}

/** Paints a tile of staggered blocks: cobbles, shingles or bricks. */
function courses(seed: number, width: number, height: number, gap: string, shades: string[]) {
  return (fill: Fill) => {
    fill(gap, 0, 0, TILE_PIXELS, TILE_PIXELS);
    for (let y = 0; y < TILE_PIXELS; y += height) {
      for (let x = (-(y / height) % 2) * (width / 2); x < TILE_PIXELS; x += width) {
        const shade = shades[Math.floor(noise(x + seed, y) * shades.length)] ?? gap;
        fill(shade, x, y, width - 1, height - 1);
      }
    }
  };
}

const tile = (painter: (fill: Fill) => void) => paint(TILE_PIXELS, TILE_PIXELS, painter);
const cobbles = (seed: number) =>
  tile(courses(seed, 8, 4, "#41445a", ["#484c62", "#4b4f66", "#45495f", "#4e5269"]));

function wall(details: (fill: Fill) => void) {
  return tile((fill) => {
    courses(1, 8, 4, "#6b5a52", ["#8c7866", "#96826e", "#847060"])(fill);
    details(fill);
    fill("#14121f90", 0, 0, TILE_PIXELS, 3);
    fill("#3a3038", 0, 15, TILE_PIXELS, 1);
  });
}

// Grass is larger than a tile and ragged, so that neighbouring tiles of it merge.
const grass = (seed: number) =>
  shape(24, (x, y) => {
    const speck = noise(x + seed, y);
    const colour = speck > 0.95 ? "#4f7d4e" : speck > 0.85 ? "#365c42" : "#3c6546";
    return x ** 4 + y ** 4 < 0.5 + 0.5 * speck && colour;
  });

export const ART = {
  knightRed: figure(KNIGHT, RED),
  knightBlue: figure(KNIGHT, BLUE),
  rogueRed: figure(ROGUE, RED),
  rogueBlue: figure(ROGUE, BLUE),
  rangerRed: figure(RANGER, RED),
  rangerBlue: figure(RANGER, BLUE),
  houndRed: figure(WOLF, { ...BROWN, ...RED }),
  houndBlue: figure(WOLF, { ...BROWN, ...BLUE }),
  flagRed: figure(FLAG, RED),
  flagBlue: figure(FLAG, BLUE),
  wolf: figure(WOLF, { T: "#565c78" }),
  skeleton: figure(SKELETON),
  archer: figure(ARCHER),
  lich: figure(LICH),
  coin: figure(COIN),
  arrow: figure("ww......S. .NBBBBBBSw ww......S."),
  frost: figure("..iII. iIIwww ..iII."),
  sword: figure(SWORD),
  dagger: figure(DAGGER),
  bow: figure(BOW),
  shield: figure(SHIELD),
  star: figure(STAR),
  dash: figure(DASH),
  cloud: figure(CLOUD),
  bones: figure(BONES),
  pointer: figure("ww... .www. ..www .www. ww..."),

  // These are white, to be tinted.
  pixel: shape(1, () => "#fff"),
  disc: shape(16, (x, y) => Math.hypot(x, y) < 1 && "#fff"),
  ring: shape(32, (x, y) => Math.abs(Math.hypot(x, y) - 0.92) < 0.08 && "#fff"),
  glow: shape(32, (x, y) => `rgb(255 255 255 / ${Math.max(1 - Math.hypot(x, y), 0) ** 2})`),
  slash: shape(
    64,
    (x, y) => x > 0.2 && Math.hypot(x, y) < 1 && Math.hypot(x + 0.4, y) > 1.12 && "#fff",
  ),
  roof: tile(courses(2, 4, 4, "#9c9c9c", ["#d0d0d0", "#c4c4c4", "#dcdcdc", "#b9b9b9"])),

  cobbles: cobbles(0),
  wornCobbles: cobbles(40),
  grass: grass(0),
  longGrass: grass(7),
  flowers: tile((fill) => {
    for (const [x, y, petals] of [
      [3, 4, "#e8e4f0"],
      [11, 7, "#e592b4"],
      [5, 12, "#e592b4"],
    ] as const) {
      fill(petals, x - 1, y, 3, 1);
      fill(petals, x, y - 1, 1, 3);
      fill("#ffd44d", x, y);
    }
  }),
  chimney: figure("nnnn nkkn nnnn bBBb BBbB bBBb"),
  wall: wall(() => undefined),
  window: wall((fill) => {
    fill("#3a2a26", 4, 4, 8, 8);
    fill("#ffcf6b", 5, 5, 6, 6);
    fill("#3a2a26", 5, 7, 6, 1);
  }),
  door: wall((fill) => {
    fill("#3a2a26", 3, 4, 10, 12);
    fill("#6f4629", 4, 5, 8, 11);
    fill("#ffd44d", 10, 10);
  }),
  tree: shape(24, (x, y) => {
    const edge = Math.hypot(x, y) + 0.06 * Math.sin(7 * Math.atan2(y, x));
    const light = noise(x, y) * 0.5 - x * 0.4 - y * 0.6;
    return (
      edge < 0.94 &&
      (edge > 0.84 ? OUTLINE : light > 0.5 ? "#6aa850" : light > 0 ? "#44853f" : "#2c6038")
    );
  }),
};

export const DIGIT_ART = DIGITS.map((digit) => figure(digit));
export type Art = HTMLCanvasElement;
