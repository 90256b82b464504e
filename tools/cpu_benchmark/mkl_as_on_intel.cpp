// Preloaded into a peer, this makes MKL choose the kernels that it uses on Intel's processors.
extern "C" {

int mkl_serv_intel_cpu_true() {
  return 1;
}

int mkl_serv_intel_cpu() {
  return 1;
}

int mkl_serv_cpuiszen() {
  return 0;
}

}  // extern "C"
