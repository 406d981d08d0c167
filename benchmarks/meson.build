benchmark('wire', executable('wire_bench', 'wire_bench.cpp', dependencies: [wire_dep, benchmark_dep]))
