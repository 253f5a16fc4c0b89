import js from '@eslint/js'
import globals from 'globals'

export default [
  js.configs.recommended,
  { rules: { eqeqeq: ['error', 'smart'], 'no-var': 'error', 'prefer-const': 'error' } },
  { ignores: ['src/http/page/**'], languageOptions: { globals: globals.node } },
  // Browser tests hand functions to the page.
  { files: ['src/http/page/**', 'tests/**'], languageOptions: { globals: globals.browser } },
  { files: ['**/*.jsx'], languageOptions: { parserOptions: { ecmaFeatures: { jsx: true } } } },
]
