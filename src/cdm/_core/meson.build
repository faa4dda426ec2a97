contract = (compiler.get_id() == 'clang-cl' ? '/clang:' : '') + '-ffp-contract='
variants = {'baseline': []}
dispatch_args = []
if host_machine.cpu_family() == 'x86_64'
  avx2 = ['-mavx2', '-mfma']
  avx512 = avx2 + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  variants += {'avx2': avx2, 'avx512': avx512, 'avx512vnni': avx512 + ['-mavx512vnni']}
  dispatch_args += '-DCDM_X86_VARIANTS'
  # The assembler must know the instruction too, so the flag alone proves nothing.
  uses_vnni = 'void f(void) { __asm__("{vex} vpdpbusd %ymm0, %ymm0, %ymm0"); }'
  if compiler.compiles(uses_vnni, args: '-mavxvnni', name: 'AVX-VNNI')
    variants += {'avxvnni': avx2 + ['-mavxvnni']}
    dispatch_args += '-DCDM_AVX_VNNI'
  endif
elif host_machine.cpu_family() == 'aarch64' and compiler.has_argument('-march=armv8.2-a+dotprod')
  variants += {'dotprod': ['-march=armv8.2-a+dotprod']}
  dispatch_args += '-DCDM_ARM_VARIANTS'
endif

variant_libraries = []
foreach name, flags : variants
  variant_libraries += static_library(
    name,
    'kernels/variant.c',
    c_args: flags + [contract + 'fast', '-DVARIANT=' + name],
    gnu_symbol_visibility: 'hidden',
  )
endforeach
kernels = static_library(
  'kernels',
  'kernels/dispatch.c',
  c_args: dispatch_args,
  link_with: variant_libraries,
  gnu_symbol_visibility: 'hidden',
)

directives = [
  'language_level=3',
  'autotestdict=False',
  'auto_pickle=False',
  'binding=False',
  'cdivision=True',
  'embedsignature=True',
  'embedsignature.format=clinic',
  'freethreading_compatible=True',
]

modules = {
  '.': ['isa', 'loops', 'sieve'],
  'forms': [
    'form', 'bilinear', 'logsumexp', 'rescaled', 'curved', 'discounted', 'bounds', 'screen',
    'per_task', 'lookup', 'local', 'counts', 'spreads', 'sparse', 'levels',
  ],
  'sinks': ['sink', 'topk', 'threshold', 'softmax', 'histogram'],
  'rows': [
    'steps', 'projection', 'rowwise', 'probabilities', 'discriminant', 'beam', 'chain', 'pairloss',
    'linkage', 'postings', 'dependence', 'agglomeration', 'hashed',
  ],
  'walk': ['sketches', 'lists', 'finalists', 'walker', 'batch'],
  'desk': ['intake', 'desk', 'picking'],
  'text': ['tokeniser', 'records', 'packing', 'comparators'],
}
foreach folder, names : modules
  destination = folder == '.' ? 'cdm/_core' : 'cdm/_core' / folder
  foreach name : names
    py.extension_module(
      name,
      folder / name + '.pyx',
      cython_args: ['-X', ','.join(directives), '-I', meson.project_source_root() / 'src'],
      # Fused multiply-adds belong to the kernels: here they would round one formula in two ways.
      c_args: [contract + 'off'],
      include_directories: 'kernels',
      link_with: name == 'isa' ? [kernels] : [],
      dependencies: [openmp, libm, libdl],
      subdir: destination,
      install: true,
    )
    py.install_sources(folder / name + '.pyi', subdir: destination)
  endforeach
  py.install_sources(folder / '__init__.py', subdir: destination)
endforeach
