// For each line "RELEASES NOISE DELTA" of standard input, prints the accountant's ε.
#include <iomanip>
#include <iostream>

#include "privacy/accountant.h"

int main() {
  int64_t releases = 0;
  double noise = 0;
  for (double delta = 0; std::cin >> releases >> noise >> delta;) {
    std::cout << std::setprecision(17) << medley::privacy::epsilon_of(releases, noise, delta) << '\n';
  }
}
