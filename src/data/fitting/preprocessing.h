// The way from files to one client's inputs, as it is stored beside an exported model.
#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "core/versioned.h"
#include "data/dataset.h"
#include "medley/config.h"

namespace medley {

/// One client's preprocessing, given the corpus after fitted(). It has a "format" of its own, the "kind" of data, the
/// "shape" of a sample, and the names of the "classes".
Json preprocessing_of(const Corpus& corpus, int client);

struct NewData {
  std::shared_ptr<const Dataset> data;  ///< A View of it reads as the network's inputs. Its labels are all 0.
  Names rows;                           ///< Where each came from: "cat.png", "a.csv:12" or "a.npz[11]".
  Names ids;                   ///< Each row's value in the column of `data.id`. Empty if the files have no such column.
  std::vector<int64_t> truth;  ///< Each row's class, or −1 if it has no label or an unknown one.
  Names warnings;
  Names unapplied;             ///< As in Preparation.
  std::vector<bool> eligible;  ///< Whether each row is within `data.where`.
  Names subgroups;
};

struct DataToScore {
  fs::path path;               ///< A file or a folder, labelled or not.
  Arrays arrays;               ///< In its place, if there are any.
  std::optional<Names> where;  ///< In place of the stored `data.where`.
  fs::path mapping;            ///< In place of the stored `data.mapping`.
  bool at_site = false;        ///< The data is a real site's own, so the dictionary and `data.where` bind.
};

/// Reads data under a stored preprocessing. Throws InputError if either is at fault.
NewData read_new_data(const Json& preprocessing, const DataToScore& given);

struct StoredTarget {
  TargetScale scale;
  Names subgroups;
};

StoredTarget target_of(const Json& preprocessing);

/// Throws InputError if it names none that there is.
TaskKind task_of(const Json& preprocessing);

}  // namespace medley
