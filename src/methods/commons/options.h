#pragma once

#include "medley/config.h"

namespace medley::commons {

inline const Option<bool> kPool{"method.commons.pool", true,
                                "With false no sums leave, and each site fits the same models to its own rows."};
inline const Option<bool> kOwn{"method.commons.own", true,
                               "Whether each site also trains its own network, fits a head to its own rows, and mixes "
                               "both into its predictor. Without that, a run cannot say what joining gained."};
inline const Option<std::string> kBackbone{
    "method.commons.backbone", std::nullopt,
    "A frozen pre-trained network for the features of images, in place of random filters. Its weights come from the "
    "Hugging Face hub.",
    one_of({"dinov2-small", "resnet18", "resnet50"})};
inline const Option<int64_t> kBackboneSize{
    "method.commons.backbone_size", 224,
    "The side to which images are resized for the backbone. Half of it takes a quarter of the time.",
    between(28, 1036)};
inline const Option<int64_t> kWidth{
    "method.commons.width", std::nullopt,
    "About how many random features an image or a sensor window gets. A site's sums grow with its square. By default "
    "it follows from the numbers of rows and of sites.",
    between(16, 16384)};
inline const Option<bool> kMirror{"method.commons.mirror", true,
                                  "Give an image and its mirror image the same random features. Turn it off where left "
                                  "and right matter, as in digits, letters, or the side of a lesion."};
inline const Option<double> kShrinkage{
    "method.commons.shrinkage", std::nullopt,
    "λ: this share of the mean variance is added to the covariance's diagonal. For text it is added to each count of a "
    "word. By default the validation rows choose it.",
    between(1e-6, 1e6)};
inline const Option<double> kTemperature{"method.commons.temperature", std::nullopt,
                                         "T: what the scores are divided by. By default the validation rows choose it.",
                                         between(1e-3, 1e4)};
inline const Option<int64_t> kRefine{
    "method.commons.refine", 4,
    "The most steps towards the pooled softmax regression in a round. A narrow table takes all of its steps at once. "
    "0 keeps the model that the first sums give.",
    between(0, 1000)};
inline const Option<double> kPenalty{
    "method.commons.penalty", 1.0,
    "Tables: the ridge penalty on the predictor's coefficients and on the sites' intercepts. With two classes it is "
    "1 / C of scikit-learn, and for regression its alpha. coefficients.csv is never penalised.",
    between(0, 1e6)};
inline const Option<Numbers> kPenalties{
    "method.commons.penalties", std::nullopt,
    "For any task but classification: the penalties among which cross-validation chooses. By default "
    "`method.commons.penalty` if that is given, and else 0.01 to 100,000.",
    between(0, 1e9)};
inline const Option<int64_t> kSteps{"method.commons.steps", 40,
                                    "When `privacy.unit` is record or group: the gradient steps that share the budget. "
                                    "They are spread over the rounds.",
                                    between(2, 10000)};

}  // namespace medley::commons
