#include <gmock/gmock.h>

#include <cstdlib>

#include "support/files.h"

int main(int argc, char** argv) {
  // Property tests are seeded and quick, unless RC_PARAMS asks for something else.
  setenv("RC_PARAMS", medley::test::full_tests() ? "seed=1 max_success=1000" : "seed=1 max_success=60", 0);
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS();
}
