#include "medley/medley.h"

int main(int argc, char** argv) { return medley::main(argc, argv); }
