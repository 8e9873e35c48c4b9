// Writes what medley reads to safetensors files, for tests/python to hold against NumPy and Pillow.
// dump_data MODE FOLDER [KEY=VALUE]... PATH...  writes FOLDER/0, FOLDER/1, …, with a note "error" for a refused path.
//   values   an image's pixels, or each array of an npy or npz file
//   inputs   the networks' inputs and labels, fitted to all rows
#include <numeric>

#include "core/files.h"
#include "data/fitting/fitting.h"
#include "data/fitting/preprocessing.h"
#include "data/images/image_folder.h"
#include "data/options.h"
#include "data/reading_options.h"
#include "data/sources/source.h"
#include "formats/archive.h"
#include "formats/arrays/npy.h"
#include "formats/arrays/safetensors.h"
#include "formats/images/decode.h"

namespace medley {
namespace {

Bundle values_in(const fs::path& file) {
  Bundle bundle;
  if (is_image_name(plain_name(file))) {
    const Image image = decode_image(read_file(file, kMaxDataBytes)).image;
    const Array pixels = bundle.arrays["pixels"] = Array(DType::kFloat32, {image.channels, image.height, image.width});
    std::ranges::copy(image.values, pixels.values<float>().begin());
    return bundle;
  }
  for_each_member(file, [&](const StoredFile& member) {
    const Npy array = read_npy(member.read);
    const std::string name = fs::path(member.name).stem();
    if (array.is_text()) {
      bundle.notes[name] = json_text(array.texts());
    } else {
      bundle.arrays[name] = array.numbers(DType::kFloat64);
    }
  });
  return bundle;
}

Bundle inputs_in(const std::string& path, const Names& settings) {
  std::vector<Declaration> declared{options::kSubgroups};
  for (const Declaration* option : options::of_data()) declared.push_back(*option);
  Config config(declared);
  config.set(options::kDataPath, path);
  for (const std::string& setting : settings) config.assign(setting);
  const Corpus raw = load_configured_data(config);
  Rows rows(raw.data->size());
  std::iota(rows.begin(), rows.end(), 0);
  const Split split{.shares = {{.train = rows}}};
  const Corpus corpus = fitted(raw, split, survey(raw, split.shares[0], config), config);
  const Array inputs(DType::kFloat32, corpus.data->samples.shape());
  View(corpus.data, rows).read(rows, inputs.values<float>().data());
  return {.arrays = {{"x", inputs}, {"y", Array::from(corpus.data->labels)}},
          .notes = {{"preprocessing", json_text(preprocessing_of(corpus, 0))},
                    {"clients", json_text(corpus.client_names)}}};
}

}  // namespace
}  // namespace medley

int main(int argc, char** argv) {
  using namespace medley;
  if (argc < 4) return 2;
  const bool values = std::string_view(argv[1]) == "values";
  Names settings;
  int count = 0;
  for (const std::string& word : Names(argv + 3, argv + argc)) {
    if (word.starts_with("data.")) {
      settings.push_back(word);
      continue;
    }
    Bundle bundle;
    try {
      bundle = values ? values_in(word) : inputs_in(word, settings);
    } catch (const InputError& error) {
      bundle.notes["error"] = json_text(error.what());
    }
    OutputFile(fs::path(argv[2]) / std::to_string(count++), OutputFile::Mode::kReplace)
        .write(Safetensors(bundle).joined());
  }
}
