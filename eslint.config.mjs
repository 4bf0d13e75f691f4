import js from "@eslint/js";
import globals from "globals";
import typescript from "typescript-eslint";

export default [
  // The TypeScript projects have their own settings.
  { ignores: [".venv/", "build/", "clients/", "examples/"] },
  js.configs.recommended,
  { files: ["**/static/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
];
