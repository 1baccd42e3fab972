const js = require('@eslint/js');
const globals = require('globals');

module.exports = [
  { ignores: ['target/', '.run/'] },
  js.configs.recommended,
  { languageOptions: { globals: globals.node } },
];
