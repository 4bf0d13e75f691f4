import { defineConfig } from "vite";

// `npm run dev` reloads the page as you edit it, and plays on the server that `make play` started.
const server = process.env.SKIRMISH_SERVER ?? "http://127.0.0.1:8000";

export default defineConfig({
  build: { chunkSizeWarningLimit: 1000 }, // Most of the page is PixiJS.
  server: { proxy: { "/guest": { target: server }, "/play": { target: server, ws: true } } },
});
