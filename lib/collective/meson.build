collective_libs = []
