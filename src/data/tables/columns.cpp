#include "data/tables/columns.h"

#include <map>
#include <unordered_set>

#include "core/text.h"
#include "data/sources/sides.h"
#include "data/tables/column_leaks.h"
#include "data/tables/column_names.h"
#include "data/tables/column_profile.h"
#include "formats/tables/cells.h"
#include "medley/errors.h"

namespace medley {
namespace {

class ColumnAssigner {
 public:
  ColumnAssigner(const std::vector<TableFile>& tables, const std::vector<Entry>& files, RawSamples& records)
      : tables_(tables), reading_(records.preparation.reading), records_(records), leaks_(tables, files, reading_) {}

  void settle() {
    claim_named();
    if (reading_.classifies() && reading_.label.empty()) choose_label();
    for (const auto& [name, key] : reading_.target_columns()) {
      if (name.empty() && reading_.needs_labels())
        throw InputError("{}: name the column of its targets with {}", tables_.front().where, key);
    }
    leave_out_repeated_label();
    if (reading_.guesses()) guess_parts();
    if (!reading_.images.empty()) return leave_to_images();
    const bool closed = reading_.numeric || (reading_.text && !reading_.text->empty());
    numeric_ = reading_.numeric.value_or(Names());
    categorical_ = reading_.categorical.value_or(Names());
    text_ = reading_.text.value_or(Names());
    if (!closed) {
      require_same_columns();
      for (const std::string& name : open()) infer(name);
    } else if (reading_.guesses() && !open().empty()) {
      records_.note(fmt::format("data.ignore lists the {} columns that no key names", open().size()));
      std::ranges::copy(open(), std::back_inserter(reading_.ignore));
    } else if (reading_.needs_labels() && !open().empty()) {
      records_.warn(
          fmt::format("these columns are not used: {}. data.ignore would confirm that", first_few(open(), 30)));
    }
    choose_between_text_and_rest(closed);
    if (numeric_.empty() && categorical_.empty() && text_.empty()) {
      throw InputError("{} has no column to learn from beside its label{}", tables_.front().where,
                       reading_.ignore.empty() ? "" : ", once these are left out: " + first_few(reading_.ignore));
    }
    if (reading_.needs_labels()) warn_of_leaks();
    reading_.numeric = numeric_;
    reading_.categorical = categorical_;
    reading_.text = text_;
  }

 private:
  ColumnProfile profile_of(const std::string& name) const { return {tables_, name, reading_}; }

  // The columns that have no part yet.
  Names open() const {
    Names names;
    for (const Column& column : tables_.front().columns) {
      if (!taken_.contains(column.name)) names.push_back(column.name);
    }
    return names;
  }

  void give(std::string& part, const std::string& name) { taken_.insert(part = name); }

  // One column may well be the client, the group and the id.
  void claim(const std::string& name, std::string_view key, bool needed = true, bool may_share = false) {
    if (name.empty() || (!needed && tables_.front().find(name) == nullptr)) return;
    const std::string& column = tables_.front().at(name, key).name;
    const bool shared = may_share && !shared_.insert(column).second;
    if (!taken_.insert(column).second && !shared)
      throw InputError("{} names the column \"{}\", which already has another part", key, column);
  }

  void claim_named() {
    const bool needed = reading_.needs_labels();
    for (const auto& [name, key] : reading_.target_columns()) claim(name, key, needed);
    claim(reading_.images, "data.images", true, true);
    claim(reading_.side, "data.side", needed);
    claim(reading_.client, "data.client", needed, true);
    claim(reading_.group, "split.group", needed, true);
    claim(reading_.id, "data.id", needed, true);
    for (const std::string& name : reading_.ignore) claim(name, "data.ignore", !reading_.numeric, true);
    for (const std::string& name : reading_.numeric.value_or(Names())) claim(name, "data.numeric");
    for (const std::string& name : reading_.categorical.value_or(Names())) claim(name, "data.categorical");
    for (const std::string& name : reading_.text.value_or(Names())) claim(name, "data.text");
  }

  void choose_label() {
    Names names = open();
    reading_.label = usual_label(names);
    if (reading_.label.empty() && reading_.needs_labels() && !names.empty()) {
      if (reading_.rules > 1) std::erase_if(names, [&](const std::string& name) { return gives_sides(name); });
      for (size_t end = 0; end < 2 && reading_.label.empty() && !names.empty(); ++end) {
        const std::string& name = end == 0 ? names.back() : names.front();
        if (profile_of(name).suits_labels()) reading_.label = name;
      }
      if (reading_.label.empty()) {
        throw InputError("{}: neither its last column nor its first looks like labels. Name theirs with data.label",
                         tables_.front().where);
      }
    }
    if (reading_.needs_labels() && folded(reading_.label) != "label") {
      records_.say(!reading_.guesses(),
                   fmt::format("column \"{}\" is taken for the labels; data.label can name another", reading_.label));
    }
    taken_.insert(reading_.label);
  }

  void leave_to_images() {
    if (!reading_.needs_labels()) return;
    if (reading_.numeric || reading_.categorical || reading_.text || !reading_.interactions.empty())
      throw InputError("under data.images the networks see only the images, so no key may name columns to learn from");
    records_.note(fmt::format("the networks see the images that column \"{}\" names, under data.images{}",
                              reading_.images, open().empty() ? "" : ", and none of " + first_few(open())));
    warn_of_leaks();
  }

  bool gives_sides(const std::string& name) const {
    return is_called_split(name) || side_in(tables_.front().at(name, "")[0], name).has_value();
  }

  void leave_out_repeated_label() {
    for (const Column& column : tables_.front().columns) {
      if (column.repeats.empty() || folded(column.repeats) != folded(reading_.label)) continue;
      if (!taken_.insert(column.name).second || !reading_.needs_labels()) continue;
      records_.warn(
          fmt::format("column \"{}\" repeats the name of the labels, so it is not used unless data.numeric or "
                      "data.categorical lists it",
                      column.name));
    }
  }

  void guess_parts() {
    if (const std::string name = usual_client(open()); !name.empty() && !profile_of(name).is_identifier()) {
      give(reading_.client, name);
      records_.note(fmt::format("column \"{}\" names the clients, under data.client", name));
    }
    Names names = open();
    std::ranges::stable_partition(names, is_called_patient);
    for (const std::string& name : names) {
      const Leak leak = leaks_.leak_in(name);
      if (leak == Leak::kSide && reading_.side.empty()) {
        give(reading_.side, name);
        records_.note(fmt::format("column \"{}\" says which rows are for testing, so data.side names it", name));
      } else if (leak == Leak::kPatient && reading_.group.empty()) {
        give(reading_.group, name);
        records_.note(
            fmt::format("column \"{}\" seems to name patients who have several rows each. That would be a "
                        "leak, so split.group names it",
                        name));
      } else if (leak == Leak::kFold || leak == Leak::kSide) {
        leave_out(name, "it holds an earlier split");
      } else if (leak == Leak::kOrder && std::ranges::count(reading_.dates, name) == 0) {
        leave_out(name, "it is a row number or a time of recording, which could leak the label");
      } else if (leak == Leak::kPatient && is_called_patient(name)) {
        leave_out(name, "it names patients");
      }
    }
  }

  // A patient is a leak even in a column that the networks do not see.
  void warn_of_leaks() {
    std::unordered_set<std::string> inputs;
    for (const Names* names : {&numeric_, &categorical_}) {
      for (const std::string& name : *names) inputs.insert(tables_.front().at(name, "").name);
    }
    std::unordered_set<std::string> others;
    for (const std::string& name : {reading_.label, reading_.client, reading_.group, reading_.side})
      others.insert(folded(name));
    for (const std::string& name : text_) others.insert(folded(name));
    for (const auto& [name, key] : reading_.target_columns()) others.insert(folded(name));
    std::map<Leak, Names> found;
    for (const Column& column : tables_.front().columns) {
      if (!others.contains(folded(column.name))) found[leaks_.leak_in(column.name)].push_back(column.name);
    }
    std::ranges::stable_partition(found[Leak::kPatient], is_called_patient);
    if (!found[Leak::kPatient].empty() || !reading_.group.empty()) found.erase(Leak::kPure);
    found.erase(Leak::kNone);
    for (const auto& [leak, names] : found) {
      for (const std::string& name : names) {
        if (warn_of(leak, name, inputs.contains(name)) && leak >= Leak::kPatient) break;
      }
    }
  }

  bool warn_of(Leak leak, const std::string& name, bool is_input) {
    if (leak == Leak::kPatient && !reading_.group.empty()) return false;
    if (!is_input && (leak != Leak::kPatient || leaks_.stays_on_one_side(name))) return false;
    records_.warn(describe_leak(leak, name));
    return true;
  }

  void require_same_columns() const {
    for (const TableFile& table : tables_) {
      if (table.columns.size() == tables_.front().columns.size()) continue;
      throw InputError("{} has {} columns, and {} has {}. List one of them in data.exclude, or list data.numeric",
                       table.where, table.columns.size(), tables_.front().where, tables_.front().columns.size());
    }
  }

  void leave_out(const std::string& name, std::string_view why) {
    reading_.ignore.push_back(name);
    taken_.insert(name);
    records_.note(fmt::format("column \"{}\" is left out, under data.ignore: {}", name, why));
  }

  void infer(const std::string& name) {
    const ColumnProfile profile = profile_of(name);
    const bool identifier =
        profile.is_identifier() && (!profile.is_numeric() || is_called_id(name) || is_called_patient(name));
    if (profile.is_text() && !reading_.text) {
      text_.push_back(name);
    } else if (identifier && reading_.guesses() && reading_.id.empty() && !profile.is_number_like()) {
      reading_.id = name;
      records_.note(fmt::format("column \"{}\" has another value in every row, so data.id names it", name));
    } else if (!profile.is_numeric() && (profile.is_mixed() || profile.is_number_like())) {
      settle_doubt(name, profile);
    } else if (identifier && reading_.guesses()) {
      leave_out(name, "every row has another value");
    } else if (profile.is_numeric() && !profile.first_code().empty()) {
      settle_codes(name, profile);
    } else {
      (profile.is_numeric() ? numeric_ : categorical_).push_back(name);
      if (!identifier || leaks_.leak_in(name) != Leak::kNone) return;
      records_.warn(fmt::format(
          "column \"{}\" has another value in every row; data.id or data.ignore would keep it from the networks",
          name));
    }
  }

  void settle_codes(const std::string& name, const ColumnProfile& profile) {
    (reading_.guesses() ? categorical_ : numeric_).push_back(name);
    records_.say(
        !reading_.guesses(),
        fmt::format("column \"{}\" has codes such as {}, {}", name, profile.first_code(),
                    reading_.guesses() ? "so data.categorical lists it"
                                       : "and is read as amounts. List it in data.categorical or data.numeric"));
  }

  void settle_doubt(const std::string& name, const ColumnProfile& profile) {
    if (profile.second_header_line() > 0 && !profile.has_few_values()) {
      throw InputError(
          "{} stands above the numbers of column \"{}\". If that line is a row of units or a second header, set "
          "data.skip_lines = [{}]; otherwise mend it, or add it to data.missing",
          profile.first_other(), name, profile.second_header_line());
    }
    if (!reading_.guesses()) {
      throw InputError(
          "{} in column \"{}\" is not a plain number, {}. Mend it, add it to data.missing, or list the column in "
          "data.dates, data.categorical or data.ignore",
          profile.first_other(), name, profile.is_mixed() ? "as others there are" : "and may not be a category");
    }
    if (!profile.has_few_values()) {
      return leave_out(name, profile.first_other() + " is not a plain number" +
                                 (profile.is_number_like() ? "; data.dates would read dates as numbers" : ""));
    }
    categorical_.push_back(name);
    records_.note(fmt::format("column \"{}\" is taken for categories, under data.categorical: {} is not a plain number",
                              name, profile.first_other()));
  }

  // No network here takes both.
  void choose_between_text_and_rest(bool closed) {
    if (text_.empty() || (numeric_.empty() && categorical_.empty())) return;
    if (closed || !reading_.guesses()) {
      throw InputError(
          "{}: column \"{}\" holds text, and a network takes either text or other columns. Name it in data.text to "
          "learn from it alone, or in data.ignore",
          tables_.front().where, text_.front());
    }
    constexpr size_t kFewColumns = 3;
    if (numeric_.size() + categorical_.size() > kFewColumns) {
      for (const std::string& name : std::exchange(text_, {})) leave_out(name, "it is text, and the others are not");
      return;
    }
    for (Names* names : {&numeric_, &categorical_}) {
      for (const std::string& name : std::exchange(*names, {})) leave_out(name, "the networks read the text alone");
    }
  }

  const std::vector<TableFile>& tables_;
  Reading& reading_;
  RawSamples& records_;
  LeakFinder leaks_;
  std::unordered_set<std::string> taken_;
  std::unordered_set<std::string> shared_;
  Names numeric_;
  Names categorical_;
  Names text_;
};

}  // namespace

void settle_columns(const std::vector<TableFile>& tables, const std::vector<Entry>& files, RawSamples& records) {
  ColumnAssigner(tables, files, records).settle();
}

}  // namespace medley
