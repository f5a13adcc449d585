const { recommended } = require("@eslint/js").configs;

const given = (names) => Object.fromEntries(names.split(" ").map((name) => [name, "readonly"]));

module.exports = [
  recommended,
  {
    rules: { "prefer-const": "error", "no-var": "error", eqeqeq: ["error", "smart"] },
  },
  {
    files: ["src/**"],
    languageOptions: { globals: given("document window") },
    // The recording holds the user's text, which must never be read as markup.
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML", "write"].map((property) => ({ property })),
      ],
    },
  },
  {
    files: ["examples/**"],
    languageOptions: { sourceType: "commonjs", globals: given("host") },
  },
  {
    files: [".ci/**"],
    languageOptions: { sourceType: "commonjs", globals: given("process document window") },
  },
];
