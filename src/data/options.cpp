#include "data/options.h"

namespace medley::options {

Declarations of_data() {
  return {&kDataPath,           &kDataLimit,        &kMostClasses,     &kMean,
          &kDeviation,          &kPublicPath,       &kPublicLimit,     &kPublicMean,
          &kPublicDeviation,    &kScheme,           &kClients,         &kAlpha,
          &kMinSamples,         &kClassesPerClient, &kBalanced,        &kTestFraction,
          &kValidationFraction, &kCommonTest,       &kCommonValidation};
}

}  // namespace medley::options
