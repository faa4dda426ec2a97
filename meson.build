project(
  'canonical-distance',
  'c',
  'cython',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=gnu11,c11'],
)

py = import('python').find_installation(pure: false)
openmp = dependency('openmp', language: 'c', required: get_option('openmp'))
compiler = meson.get_compiler('c')
libm = compiler.find_library('m', required: false)
libdl = compiler.find_library('dl', required: false)
if compiler.get_id() == 'msvc'
  error('The kernels need the vector extensions of GCC or Clang. Set CC=clang-cl.')
endif

install_subdir(
  'src/cdm',
  install_dir: py.get_install_dir(),
  exclude_directories: ['_core'],
  install_tag: 'python-runtime',
)
subdir('src/cdm/_core')
