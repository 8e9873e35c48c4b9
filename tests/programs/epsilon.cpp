// For each line "RELEASES NOISE DELTA" of standard input, prints the accountant's ε for a whole site. With the argument
// "patients" a line is DELTA and then any number of "NOISE SAMPLING TIMES".
#include <iomanip>
#include <iostream>
#include <sstream>

#include "privacy/accountant.h"

int main(int argc, char** /*argv*/) {
  using namespace medley::privacy;
  std::cout << std::setprecision(17);
  for (std::string text; std::getline(std::cin, text);) {
    std::istringstream line(text);
    double delta = 0;
    Release release;
    if (argc == 1) {
      line >> release.times >> release.noise >> delta;
      std::cout << epsilon_of(release.times, release.noise, delta) << '\n';
      continue;
    }
    Releases releases;
    for (line >> delta; line >> release.noise >> release.sampling >> release.times;) releases.push_back(release);
    std::cout << epsilon_of(releases, delta) << '\n';
  }
}
