import js from "@eslint/js";
import globals from "globals";

export default [
  // The TypeScript projects have their own settings.
  { ignores: [".venv/", "build/", "clients/", "examples/"] },
  js.configs.recommended,
  { files: ["**/static/*.js"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.mjs"], languageOptions: { globals: globals.node } },
];
