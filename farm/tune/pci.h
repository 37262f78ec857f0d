/* A guess at the GPU's architecture that needs no driver call. */
#ifndef FARM_TUNE_PCI_H
#define FARM_TUNE_PCI_H

/* Such as "sm_90", if all the GPUs that NVIDIA's kernel module has are of one known architecture.
 * Otherwise null. `root` is the folder that holds proc and sys. */
const char *pci_guess_arch(const char *root);

#endif
