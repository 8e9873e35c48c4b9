#include "formats/tables/statistical.h"

#include <readstat.h>

#include <map>

#include "core/text.h"
#include "core/threads/run_context.h"
#include "formats/archive.h"
#include "formats/tables/cells.h"
#include "formats/tables/dates.h"

namespace medley {
namespace {

enum class Program : uint8_t { kStata, kSpss, kSas };

struct FileKind {
  Program program;
  readstat_error_t (*parse)(readstat_parser_t*, const char*, void*);
};

const std::map<std::string, FileKind> kFileKinds{
    {".dta", {Program::kStata, readstat_parse_dta}},         {".sav", {Program::kSpss, readstat_parse_sav}},
    {".zsav", {Program::kSpss, readstat_parse_sav}},         {".por", {Program::kSpss, readstat_parse_por}},
    {".sas7bdat", {Program::kSas, readstat_parse_sas7bdat}}, {".xpt", {Program::kSas, readstat_parse_xport}}};

// How a column counts time.
struct Calendar {
  double units_a_day = 0;  // or 0 if it holds no dates
  double first_day = 0;
};

Calendar calendar_of(Program program, const char* format) {
  constexpr double k1960 = -3653;
  constexpr double kGregorianStart = -141'428;
  const std::string whole = lower_case(format == nullptr ? "" : format);
  if (program == Program::kStata) {
    const std::string code = whole.substr(std::min(whole.find_first_not_of("%-"), whole.size()));
    if (code.starts_with("tc")) return {86'400'000, k1960};
    return {code.starts_with("td") || code.starts_with('d') ? 1.0 : 0.0, k1960};
  }
  const std::string name = whole.substr(0, whole.find_last_not_of("0123456789.") + 1);
  if (program == Program::kSpss) {
    return {is_listed(name, " date adate edate jdate sdate qyr moyr wkyr datetime ymdhms ") ? 86'400.0 : 0.0,
            kGregorianStart};
  }
  if (is_listed(name, " datetime dateampm e8601dt b8601dt is8601dt ")) return {86'400, k1960};
  const bool days = name.starts_with("yymmdd") || name.starts_with("mmddyy") || name.starts_with("ddmmyy") ||
                    is_listed(name, " date e8601da b8601da is8601da weekdate worddate monyy julian ");
  return {days ? 1.0 : 0.0, k1960};
}

std::string text_of(readstat_value_t value) {
  if (readstat_value_type_class(value) == READSTAT_TYPE_CLASS_STRING) {
    const char* text = readstat_string_value(value);
    return std::string(trimmed(text == nullptr ? "" : text));
  }
  return readstat_value_type(value) == READSTAT_TYPE_FLOAT ? fmt::to_string(readstat_float_value(value))
                                                           : fmt::to_string(readstat_double_value(value));
}

class StatisticalFile {
 public:
  explicit StatisticalFile(const std::filesystem::path& file)
      : kind_(kFileKinds.at(lower_case(file.extension().string()))), table_{.where = file.string()} {}

  TableFile read() {
    const std::unique_ptr<readstat_parser_t, decltype(&readstat_parser_free)> parser(readstat_parser_init(),
                                                                                     readstat_parser_free);
    readstat_set_metadata_handler(parser.get(), handler<&StatisticalFile::check_claims, readstat_metadata_t*>);
    readstat_set_variable_handler(parser.get(),
                                  handler<&StatisticalFile::add_column, int, readstat_variable_t*, const char*>);
    readstat_set_value_handler(parser.get(),
                               handler<&StatisticalFile::add_value, int, readstat_variable_t*, readstat_value_t>);
    readstat_set_value_label_handler(parser.get(),
                                     handler<&StatisticalFile::add_label, const char*, readstat_value_t, const char*>);
    const readstat_error_t status = kind_.parse(parser.get(), table_.where.c_str(), this);
    if (failure_) std::rethrow_exception(failure_);
    const auto is_whole = [&](const Column& column) { return column.size() == table_.rows(); };
    if (status != READSTAT_OK || !std::ranges::all_of(table_.columns, is_whole)) {
      throw InputError("{} is damaged, cut off, or not what its name says: {}", table_.where,
                       status == READSTAT_OK ? "a row is incomplete" : readstat_error_message(status));
    }
    for (size_t i = 0; i < table_.columns.size(); ++i) apply_labels(labels_[label_sets_[i]], table_.columns[i]);
    return std::move(table_);
  }

 private:
  // No exception may pass through ReadStat, which is C.
  template <auto kMember, class... Arguments>
  static int handler(std::type_identity_t<Arguments>... arguments, void* self) {
    auto* file = static_cast<StatisticalFile*>(self);
    try {
      (file->*kMember)(arguments...);
      return READSTAT_HANDLER_OK;
    } catch (...) {
      file->failure_ = std::current_exception();
      return READSTAT_HANDLER_ABORT;
    }
  }

  void check_claims(readstat_metadata_t* metadata) const {
    if (readstat_get_var_count(metadata) <= kMaxColumns && readstat_get_row_count(metadata) <= kMaxRows) return;
    throw PastLimit("{} is past the limit of {} columns and {} rows", table_.where, with_commas(kMaxColumns),
                    with_commas(kMaxRows));
  }

  void add_column(int /*index*/, readstat_variable_t* variable, const char* label_set) {
    table_.columns.emplace_back().name = readstat_variable_get_name(variable);
    calendars_.push_back(calendar_of(kind_.program, readstat_variable_get_format(variable)));
    label_sets_.emplace_back(label_set == nullptr ? "" : label_set);
  }

  void add_value(int row, readstat_variable_t* variable, readstat_value_t value) {
    const size_t index = readstat_variable_get_index_after_skipping(variable);
    if (index == 0) {
      check_stop();
      table_.lines.push_back(row + 1);
    }
    const Calendar& calendar = calendars_.at(index);
    std::string text;
    if (readstat_value_is_missing(value, variable) == 0) {
      const bool date = calendar.units_a_day > 0 && readstat_value_type_class(value) == READSTAT_TYPE_CLASS_NUMERIC;
      text = date ? iso_date(readstat_double_value(value) / calendar.units_a_day + calendar.first_day) : text_of(value);
    }
    bytes_ += std::ssize(text) + 1;
    if (bytes_ > kMaxTableBytes)
      throw PastLimit("{} holds more than the limit of {}", table_.where, human_bytes(kMaxTableBytes));
    table_.columns[index].add(text);
  }

  void add_label(const char* set, readstat_value_t value, const char* label) {
    if (label != nullptr) labels_[set][text_of(value)] = trimmed(label);
  }

  void apply_labels(const std::map<std::string, std::string>& labels, Column& column) {
    if (labels.empty()) return;
    Column words;
    std::string labelled;
    bool all = true;
    for (size_t row = 0; row < column.size(); ++row) {
      const auto found = labels.find(std::string(column[row]));
      all &= found != labels.end() || column[row].empty();
      if (found != labels.end()) labelled = fmt::format("{} as \"{:.40}\"", found->first, found->second);
      words.add(found == labels.end() ? "" : found->second);
    }
    if (labelled.empty()) return;
    if (!all) {
      table_.warnings.push_back(
          fmt::format("{}: column \"{}\" labels only some of its values, such as {}, so all are read as numbers. "
                      "data.missing would list those that mean no answer",
                      table_.where, column.name, labelled));
      return;
    }
    words.name = column.name;
    words.codes = std::make_shared<Column>(std::move(column));
    column = std::move(words);
  }

  FileKind kind_;
  TableFile table_;
  std::vector<Calendar> calendars_;  // for each column, like `label_sets_`
  Names label_sets_;
  std::map<std::string, std::map<std::string, std::string>> labels_;  // by their set, and then by value
  int64_t bytes_ = 0;
  std::exception_ptr failure_;
};

}  // namespace

bool is_statistical_name(const std::string& name) { return kFileKinds.contains(fs::path(name).extension()); }

TableFile read_statistical(const std::filesystem::path& file) {
  if (!is_statistical_name(lower_case(file.filename().string())))
    throw InputError("{} is compressed, and files of Stata, SPSS and SAS must be unpacked first", file.string());
  // A transport file does not say how many rows it has, but it is made of records of 80 bytes.
  if (plain_name(file).ends_with(".xpt") && std::filesystem::file_size(file) % 80 != 0)
    throw InputError("{} is damaged or cut off: it ends within a record", file.string());
  return StatisticalFile(file).read();
}

}  // namespace medley
