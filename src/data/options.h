#pragma once

#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

enum class Scheme : uint8_t { kDirichlet, kPathological, kIid, kNatural, kTasks };

namespace options {

inline const Option<std::string> kDataPath{
    "data.path", std::nullopt,
    "Required. A file, an archive, a folder, or a name that `medley data get` knows. The format is detected."};
inline const Option<int64_t> kDataLimit{
    "data.limit", 0, "Deal a random sample of this size to the clients. 0 deals everything.", at_least(0)};
inline const Option<int64_t> kMostClasses{
    "data.max_classes", std::nullopt,
    "Room in every head for classes that `medley extend` brings later. By default there is none.",
    between(2, kMaxClasses)};
inline const Option<Numbers> kMean{
    "data.mean", Numbers{0.5},
    "A network sees (pixel / 255 − mean) / std, with one value or one for each channel. Files of floating-point values "
    "are taken to be scaled in this way already.",
    between(-1e6, 1e6)};
inline const Option<Numbers> kDeviation{"data.std", Numbers{0.5}, "See `data.mean`.", between(1e-6, 1e6)};
inline const Option<std::string> kPublicPath{
    "data.public", std::nullopt,
    "Data that all parties hold, for the methods that distil. Its labels are not needed. Images are brought to the "
    "clients' size and channels."};
inline const Option<int64_t> kPublicLimit{"data.public_limit", 0,
                                          "Use a random sample of this size. 0 uses everything.", at_least(0)};
inline const Option<Numbers> kPublicMean{"data.public_mean", std::nullopt,
                                         "For the public set; by default `data.mean`.", kMean.allowed};
inline const Option<Numbers> kPublicDeviation{"data.public_std", std::nullopt,
                                              "For the public set; by default `data.std`.", kDeviation.allowed};
inline const Choice<Scheme> kScheme{
    "split.scheme",
    {{"dirichlet", Scheme::kDirichlet},
     {"pathological", Scheme::kPathological},
     {"iid", Scheme::kIid},
     {"natural", Scheme::kNatural},
     {"tasks", Scheme::kTasks}},
    "How samples are dealt to clients. Data that is already split by client defaults to natural, which keeps that "
    "split; any other scheme pools it first. Other data defaults to tasks if there are stages."};
inline const Option<int64_t> kClients{"split.clients", 20, "The number of clients.", between(1, kMaxClients)};
inline const Option<double> kAlpha{"split.alpha", 0.1, "Dirichlet: smaller values give each client fewer classes.",
                                   between(1e-6, 1e6)};
inline const Option<int64_t> kMinSamples{
    "split.min_samples", std::nullopt,
    "Dirichlet: the fewest samples a client may hold. By default, four batches or half of an equal share, whichever "
    "is less.",
    between(0, 1e9)};
inline const Option<int64_t> kClassesPerClient{"split.classes_per_client", 2,
                                               "Pathological: the classes that each client holds.", at_least(1)};
inline const Option<bool> kBalanced{"split.balanced", false,
                                    "Pathological: share each class equally instead of in random amounts."};
inline const Option<double> kTestFraction{"split.test_fraction", 0.25,
                                          "The part of each client's samples that is kept for testing. With "
                                          "`split.common_test` and no long tail or stages it defaults to 0.",
                                          fraction()};
inline const Option<double> kValidationFraction{
    "split.validation_fraction", 0.0,
    "The part of each client's training samples that is set aside for choosing settings.", fraction()};
inline const Option<int64_t> kCommonTest{
    "split.common_test", 0,
    "Samples that are dealt to nobody, and on which every client is tested. They come from the official test files, "
    "as far as those go. With a long tail or stages, the default is a `test_fraction` of the data, and no more than "
    "those files hold.",
    at_least(0)};
inline const Option<int64_t> kCommonValidation{
    "split.common_validation", 0,
    "Samples that are dealt to nobody, and on which every client is validated and ranked.", at_least(0)};

Declarations of_data();

}  // namespace options
}  // namespace medley
