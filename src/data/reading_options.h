// The keys that say how tables, arrays and image folders are read, fitted and held out.
#pragma once

#include "data/reading.h"
#include "medley/config.h"

namespace medley {

enum class Scope : uint8_t { kShared, kClient, kNone };
enum class Holdout : uint8_t { kAuto, kRandom, kTime };

namespace options {

/// The names of the modalities, in their order.
inline const Names kKindNames{"image", "table", "sensor", "text"};
/// And those of the tasks.
inline const Names kTaskNames{"classification", "multilabel", "regression", "survival"};

inline const Option<int64_t> kRules{"data.rules", std::nullopt,
                                    "The version of the rules by which files are read and fitted. By default the "
                                    "newest, but a run or a kit keeps those "
                                    "that it was made under.",
                                    between(1, kNewestRules)};
inline const Option<Names> kFiles{
    "data.files", std::nullopt,
    R"(Patterns for the files of a folder to use, as in `["*.csv", "*.txt"]`. By default those of the commonest kind.)"};
inline const Option<Names> kExclude{"data.exclude", std::nullopt,
                                    R"(Patterns for files and folders to leave out, as in `["old", "*.json"]`.)"};
inline const Option<bool> kSidesInNames{
    "data.sides_in_names", std::nullopt,
    "Whether train, val and test mark the sides of the split in names of files and folders that they pair up. By "
    "default they do."};
inline const Option<Names> kFolders{"data.folders", std::nullopt,
                                    "What each level of folders above an image stands for, from the outside in. A "
                                    "group, such as a patient, stays on one "
                                    R"(side. By default `["class"]` or `["client", "class"]`.)",
                                    one_of({"client", "class", "group", "nothing"})};
inline const Option<std::string> kKind{"data.kind", std::nullopt,
                                       "What the samples of an array are. By default its shape and type decide.",
                                       one_of(kKindNames)};
inline const Option<std::string> kSamples{
    "data.samples", std::nullopt, "The array that holds the samples. By default `x`, `data`, `images` or the like."};
inline const Option<std::string> kTask{
    "data.task", std::nullopt,
    "What is [learnt](clinical.md). By default classification, unless `data.labels` or `data.time` is given.",
    one_of(kTaskNames)};
inline const Option<Names> kLabels{"data.labels", std::nullopt,
                                   "Multi-label: the columns of the labels, each 0 or 1, or one array of them."};
inline const Option<std::string> kTime{"data.time", std::nullopt,
                                       "Survival: the column or array of the times to the event or to censoring."};
inline const Option<std::string> kEvent{"data.event", std::nullopt,
                                        "Survival: the column or array that is 1 for an event and 0 for censoring."};
inline const Option<std::string> kImages{
    "data.images", std::nullopt,
    "A table's column that names each row's image, from the table's folder. The networks then see only the images."};
inline const Option<std::string> kSheet{"data.sheet", std::nullopt, "The sheet of a workbook. By default the first."};
inline const Option<Names> kWhere{
    "data.where", std::nullopt,
    R"(Conditions that a table's row must all meet to be used, as in `["age >= 18", "ward = A, B"]`.)"};
inline const Option<std::string> kDictionary{
    "data.dictionary", std::nullopt,
    "A [file](dictionary.md) of each column's type, unit, range and categories. A real site's data must keep to it, "
    "and other data gets warnings."};
inline const Option<std::string> kColumnMapping{
    "data.mapping", std::nullopt,
    "A [file](dictionary.md#a-sites-mapping) that turns the data's own names, codes and units into the dictionary's."};
inline const Option<Names> kOptional{
    "data.optional", std::nullopt,
    "Columns that a file or a site may lack. All of its rows then count as missing there."};
inline const Option<Names> kDates{"data.dates", std::nullopt,
                                  "Columns of dates, which are read as days since 1 January 1970."};
inline const Option<std::string> kDateFormat{
    "data.date_format", std::nullopt,
    R"(How dates are written, as in `"%d.%m.%Y"`. The form 2024-01-31 is always read.)"};
inline const Option<Names> kReference{
    "data.reference", std::nullopt,
    R"(The levels that categories are compared with, as in `["sex = F"]`. By default each column's commonest.)"};
inline const Option<Names> kInteractions{
    "data.interactions", std::nullopt,
    R"(Products of two columns to learn from too, as in `["age * sex", "age * age"]`.)"};
inline const Option<Names> kSubgroups{
    "evaluate.subgroups", std::nullopt,
    R"(Rows whose performance is also reported apart: conditions such as `"age >= 65"`, or a column for each of its )"
    "values."};
inline const Option<std::string> kLabel{"data.label", std::nullopt,
                                        "The column or array that holds the labels, or for regression the number to "
                                        "predict. By default `label`, `class`, `target` or the like; failing those, "
                                        "a table's last or first column."};
inline const Option<std::string> kClient{
    "data.client", std::nullopt,
    "The column or array that names each row's client. By default each file or folder is a client, if there are "
    "several."};
inline const Option<std::string> kSide{
    "data.side", std::nullopt,
    "The column or array that says whether each row is for training, validation or testing."};
inline const Option<std::string> kId{
    "data.id", std::nullopt,
    "The column that names each row. It is never an input, and `medley predict` passes it on."};
inline const Option<std::string> kPositive{
    "data.positive", std::nullopt,
    "The class that sensitivity, specificity and log odds are about. By default the second of two."};
inline const Option<bool> kVerbatim{
    "data.verbatim", std::nullopt,
    "Takes labels, categories, clients and groups just as they are written: letter case counts, 1.0 is not 1, and only "
    "an empty cell and `data.missing` are missing. By default such spellings are merged, with a warning."};
inline const Option<Names> kClassNames{
    "data.classes", std::nullopt,
    "The classes, in the order of their ids. By default those of `data.merge`, then the other labels found, sorted. "
    "Sites that hold different classes need it."};
inline const Option<Names> kMerge{"data.merge", std::nullopt,
                                  R"(Classes made of other labels, as in `["healthy = 0", "ill = 1-4"]`.)"};
inline const Option<bool> kHeader{"data.header", std::nullopt,
                                  "Whether a table's first row names its columns. By default its cells decide."};
inline const Option<Names> kColumns{"data.columns", std::nullopt,
                                    R"(Names for the columns of files without a header. By default "1", "2", ….)"};
inline const Option<Numbers> kSkipLines{
    "data.skip_lines", std::nullopt,
    "The numbers of the lines above or below a table's header that are not data. By default a title and a row of units "
    "are recognised, with a warning; 0 leaves out neither.",
    between(0, 100)};
inline const Option<std::string> kDecimal{
    "data.decimal", std::nullopt, "The decimal mark. By default each file's numbers decide.", one_of({".", ","})};
inline const Option<Names> kMissing{"data.missing", std::nullopt,
                                    R"(Further ways in which a table says that a value is missing, as in `["-9"]`.)"};
inline const Option<Names> kNumeric{
    "data.numeric", std::nullopt,
    "The columns of numbers. If it is given, a column that no key names is not used. By default the cells decide."};
inline const Option<Names> kCategorical{"data.categorical", std::nullopt,
                                        "Columns whose values are categories, even if they are written as numbers."};
inline const Option<Names> kText{"data.text", std::nullopt,
                                 "Columns of text. They are joined, and the networks see nothing else."};
inline const Option<Names> kIgnore{"data.ignore", std::nullopt, "Columns that are not used."};
inline const Option<int64_t> kMostCategories{
    "data.max_categories", 256, "How many of a column's commonest categories get an input each.", between(1, 4096)};
inline const Option<int64_t> kLength{"data.length", Reading().length,
                                     "Text: the tokens in a sample, the start token included.", between(2, 100'000)};
inline const Option<int64_t> kVocabulary{"data.vocabulary", Reading().vocabulary, "Text: the most token ids.",
                                         between(4, 1 << 18)};
inline const Option<int64_t> kWindow{
    "data.window", std::nullopt,
    "Takes a table for a recording, and cuts windows of this many rows from it. Numeric columns are the channels.",
    between(2, 100'000)};
inline const Option<int64_t> kWindowStep{"data.window_step", std::nullopt,
                                         "The rows from one window's start to the next. By default `data.window`.",
                                         between(1, 100'000)};
inline const Choice<Scope> kScaling{
    "data.scaling",
    {{"shared", Scope::kShared}, {"client", Scope::kClient}, {"none", Scope::kNone}},
    "Numeric columns and sensor channels are standardised by the sums of all clients' training rows, by each client's "
    "own, or not at all."};
inline const Option<bool> kSendsSurvey{
    "data.survey", true,
    "Whether clients send summed statistics before round 1. With false, `data.scaling` defaults to client, and a table "
    "can have only numeric columns."};
inline const Option<Numbers> kImageSize{
    "data.image_size", std::nullopt,
    "A side, or [height, width], to resize images to. By default a folder's images keep a common size of up to 256, "
    "and otherwise become squares of up to 64.",
    between(1, 2048)};
inline const Option<int64_t> kChannels{"data.channels", std::nullopt,
                                       "1 for grey or 3 for colour. By default colour, unless the images are grey.",
                                       between(1, 3)};
inline const Option<Numbers> kPixelRange{
    "data.pixel_range", std::nullopt,
    "The values of 16-bit images that become black and white, as in `[0, 4095]`. By default a round range that holds "
    "all of them.",
    between(-65'536, 65'535)};
inline const Choice<Caching> kCache{
    "data.cache",
    {{"auto", Caching::kAuto}, {"always", Caching::kAlways}, {"never", Caching::kNever}},
    "Whether an image folder is decoded into a file and mapped from there. auto does so from 64 MiB of pixels."};
inline const Option<std::string> kSplitGroup{
    "split.group", std::nullopt,
    "A column or array, such as the patient. Rows that agree in it stay on one side of every split, and the split's "
    "counts and fractions are then of groups."};
inline const Option<std::string> kLeaveOut{
    "split.leave_out", std::nullopt,
    "A client, by name or number, whose rows are all for testing, while all the others' rows are for training. "
    "`medley validate` leaves out each in turn."};
inline const Option<bool> kKeepSides{
    "split.keep_sides", std::nullopt,
    "Whether rows stay on the side that the data gives them when they are dealt to clients. By default they do under "
    "`data.side`; other training and test files are pooled first."};
inline const Option<bool> kDropDuplicates{"split.drop_duplicates", false,
                                          "Leaves out each training sample that is identical to one that is held out."};
inline const Choice<Holdout> kHoldout{
    "split.holdout",
    {{"auto", Holdout::kAuto}, {"random", Holdout::kRandom}, {"time", Holdout::kTime}},
    "Which rows are held out for testing and validation: random ones, or the last of each class in the files' order. "
    "auto takes the last where windows overlap."};

}  // namespace options
}  // namespace medley
