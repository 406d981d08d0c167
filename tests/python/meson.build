python_environment = untouched_pools + {
  'PYTHONPATH': python_path, 'PYTHONDONTWRITEBYTECODE': '1', 'PYTEST_DISABLE_PLUGIN_AUTOLOAD': '1', 'OPENBLAS_NUM_THREADS': '1',
}
# Python is built without the sanitizer, and does not free everything as it exits.
if get_option('b_sanitize').contains('address')
  python_environment += {
    'LD_PRELOAD': sanitizer_runtime, 'PYTHONMALLOC': 'malloc', 'LSAN_OPTIONS': 'detect_leaks=0',
  }
endif
test('python', python,
  args: ['-m', 'pytest', '--quiet', '--capture=sys', '-p', 'no:cacheprovider', '-W', 'error', meson.current_source_dir()],
  env: python_environment, depends: python_package, timeout: 120)
