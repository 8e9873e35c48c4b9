#include "data/options.h"

#include "data/reading_options.h"

namespace medley::options {

Declarations of_data() {
  return {&kDataPath,
          &kDataLimit,
          &kMostClasses,
          &kKind,
          &kSamples,
          &kLabel,
          &kClient,
          &kClassNames,
          &kMerge,
          &kHeader,
          &kColumns,
          &kDecimal,
          &kMissing,
          &kNumeric,
          &kCategorical,
          &kText,
          &kIgnore,
          &kLength,
          &kVocabulary,
          &kWindow,
          &kWindowStep,
          &kScaling,
          &kSendsSurvey,
          &kImageSize,
          &kChannels,
          &kCache,
          &kMean,
          &kDeviation,
          &kPublicPath,
          &kPublicLimit,
          &kPublicMean,
          &kPublicDeviation,
          &kScheme,
          &kClients,
          &kAlpha,
          &kMinSamples,
          &kClassesPerClient,
          &kBalanced,
          &kTestFraction,
          &kValidationFraction,
          &kCommonTest,
          &kCommonValidation,
          &kSplitGroup,
          &kHoldout};
}

}  // namespace medley::options
