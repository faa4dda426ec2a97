project(
  'canonical-distance',
  'c',
  'cython',
  meson_version: '>=1.2',
  default_options: ['buildtype=release', 'c_std=gnu11'],
)

py = import('python').find_installation(pure: false)
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))
libm = meson.get_compiler('c').find_library('m', required: false)

install_subdir(
  'src/cdm',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_core'],
  install_tag: 'python-runtime',
)
subdir('src/cdm/_core')
