#include "support/files.h"

#include <archive.h>
#include <archive_entry.h>

#include <cstdlib>
#include <sstream>

#include "medley/random.h"

namespace medley::test {
namespace {

std::string pack(const std::map<std::string, std::string>& files, const char* format, const char* filter) {
  size_t room = 65536;
  for (const auto& [name, contents] : files) room += 2 * contents.size() + 1024;
  std::string bytes(room, 0);
  size_t used = 0;
  archive* writer = archive_write_new();
  EXPECT_EQ(archive_write_set_format_by_name(writer, format), ARCHIVE_OK);
  if (filter != nullptr) EXPECT_EQ(archive_write_add_filter_by_name(writer, filter), ARCHIVE_OK);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &used);
  for (const auto& [name, contents] : files) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_filetype(entry, AE_IFREG);
    archive_entry_set_size(entry, std::ssize(contents));
    archive_write_header(writer, entry);
    archive_write_data(writer, contents.data(), contents.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  bytes.resize(used);
  return bytes;
}

}  // namespace

fs::path source_dir() { return MEDLEY_SOURCE_DIR; }
fs::path bin_dir() { return MEDLEY_BIN_DIR; }
bool full_tests() { return std::getenv("MEDLEY_FULL_TESTS") != nullptr; }

Scratch::Scratch() {
  std::string name = fs::canonical(fs::temp_directory_path()) / "medley-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw RunError("cannot create {}", name);
  path_ = name;
}

Scratch::~Scratch() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

fs::path Scratch::write(const fs::path& name, const std::string& contents) const {
  fs::create_directories((path_ / name).parent_path());
  OutputFile(path_ / name, OutputFile::Mode::kReplace).write(contents);
  return path_ / name;
}

std::string read(const fs::path& path) { return read_file(path, int64_t{1} << 30U); }

std::vector<Json> read_json_lines(const fs::path& path) {
  std::istringstream text(read(path));
  std::vector<Json> lines;
  for (std::string line; std::getline(text, line);) lines.push_back(Json::parse(line));
  return lines;
}

std::string idx(const std::vector<uint32_t>& shape, const std::string& values) {
  std::string bytes{0, 0, 8, static_cast<char>(shape.size())};
  for (const uint32_t side : shape) {
    for (int shift = 24; shift >= 0; shift -= 8) bytes += static_cast<char>(side >> shift);
  }
  return bytes + values;
}

std::string compressed(const std::string& contents, const char* filter) {
  return pack({{"data", contents}}, "raw", filter);
}

std::string archived(const std::map<std::string, std::string>& files, const char* format) {
  return pack(files, format, std::string_view(format) == "zip" ? nullptr : "gzip");
}

fs::path write_tiny_federation(const Scratch& scratch, int samples) {
  Stream stream(0, 0, 0, "tiny");
  std::string pixels;
  std::string labels;
  for (int sample = 0; sample < samples; ++sample) {
    const int label = sample % 4;
    labels += static_cast<char>(label);
    for (int pixel = 0; pixel < 256; ++pixel) {
      const std::array lit{pixel / 32 % 2 == 0, pixel / 2 % 2 == 0, pixel < 128, pixel % 16 < 4};
      pixels += static_cast<char>(stream.below(100) + (lit[label] ? 150 : 0));
    }
  }
  scratch.write("data/train-images-idx3-ubyte", idx({static_cast<uint32_t>(samples), 16, 16}, pixels));
  scratch.write("data/train-labels-idx1-ubyte", idx({static_cast<uint32_t>(samples)}, labels));
  for (char& pixel : pixels) pixel = static_cast<char>(static_cast<unsigned char>(pixel) / 2 + stream.below(100));
  scratch.write("public/more-images-idx3-ubyte", idx({30, 16, 16}, pixels.substr(0, size_t{30} * 256)));
  return scratch.write("tiny.toml", R"(rounds = 3
[data]
path = "data"
[split]
clients = 4
alpha = 1
[model]
list = ["cnn4", "resnet4", "htcnn8-0"]
features = 32
[runtime]
checkpoint_seconds = 0
[method]
name = "fedre"
)");
}

}  // namespace medley::test
