import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["static/vendor", "target"] },
  js.configs.recommended,
  {
    files: ["static/*.js"],
    languageOptions: { sourceType: "script", globals: { ...globals.browser, Idiomorph: "readonly" } },
  },
  { files: ["tests/**/*.js"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
