// run.json: what a run was built for, which can be read without its data.
#pragma once

#include "medley/results.h"

namespace medley {

inline constexpr const char* kRunInfoFile = "run.json";
inline constexpr const char* kConfigFile = "config.toml";

/// Pairs of a class and its number of training samples.
using ClassCounts = std::vector<std::pair<int64_t, int64_t>>;

struct InputFile {
  std::string path;
  std::string sha256;
};

struct ClientInfo {
  std::string name;
  std::string model;
  ClassCounts class_counts;  ///< Empty for a real site, which keeps them to itself.
};

struct RunInfo {
  std::string release;
  std::vector<InputFile> inputs;
  Shape sample_shape;
  int64_t classes = 0;  ///< That the heads have room for.
  Names class_names;
  int earlier_rounds = 0;  ///< Inherited through `medley extend`, as are the stages.
  int earlier_stages = 0;
  std::string data_sha256;
  std::string public_sha256;
  Names generator_sha256;
  Names model_sha256;
  std::string split_sha256;
  std::string survey_sha256;
  Names leaks;
  std::string first_config;  ///< As the run began with it.
  std::vector<ClientInfo> clients;
  bool served = false;  ///< The data and the models are at real sites.

  /// Classes and clients without a name go by their number.
  std::string class_name(int64_t label) const;
  std::string client_name(int64_t id) const;
  /// The name as it reads without a heading: "Basel", or "client 3".
  std::string client_label(int64_t id) const;
};

/// Throws InputError if the file is missing or damaged.
RunInfo read_run_info(const fs::path& run_folder);
void write_run_info(const RunInfo& info, const fs::path& run_folder);

}  // namespace medley
