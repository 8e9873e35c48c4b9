#include "data/delimited.h"

#include <algorithm>
#include <array>
#include <map>
#include <span>

#include "core/error.h"
#include "core/stop.h"
#include "core/text.h"
#include "data/cells.h"
#include "data/table.h"

namespace medley {
namespace {

using namespace std::string_view_literals;

constexpr size_t kRecordsSniffed = 200;
constexpr size_t kBlockBytes = size_t{1} << 20U;
constexpr size_t kMaxRowBytes = size_t{16} << 20U;

// A line, or several if a quoted cell has line breaks.
struct Record {
  std::vector<std::string_view> cells;  // trimmed, with their quotes
  size_t start = 0;
  int64_t line = 0;
  const char* fault = nullptr;

  // Without its outer quotes. Empty past the last.
  std::string_view operator[](size_t i) const {
    if (i >= cells.size()) return {};
    const std::string_view cell = cells[i];
    return cell.size() >= 2 && cell.starts_with('"') ? trimmed(cell.substr(1, cell.size() - 2)) : cell;
  }
  size_t count(const std::function<bool(std::string_view)>& holds) const {
    size_t total = 0;
    for (size_t i = 0; i < cells.size(); ++i) total += holds((*this)[i]) ? 1 : 0;
    return total;
  }
  size_t filled() const {
    return count([](std::string_view cell) { return !cell.empty(); });
  }
  // The number of cells up to the last that holds something.
  size_t reach() const {
    size_t size = cells.size();
    while (size > 0 && (*this)[size - 1].empty()) --size;
    return size;
  }
  bool is_comment() const { return cells.front().starts_with('#') && !is_blank(cells.front()); }
};

class Scanner {
 public:
  Scanner(std::string_view text, char delimiter, size_t start, int64_t line)
      : text_(text), delimiter_(delimiter), at_(start), line_(line) {}

  // Reads the next record that is not blank. False at the end.
  bool next(Record& record) {
    while (at_ < text_.size()) {
      record.cells.clear();
      record.start = at_;
      record.line = line_;
      record.fault = nullptr;
      while (read_cell(record)) continue;
      ++line_;
      if (at_ - record.start > kMaxRowBytes) record.fault = "the row is longer than the limit of 16 MiB";
      if (record.reach() > 0 || record.fault != nullptr) return true;
    }
    return false;
  }

 private:
  // True if another cell follows.
  bool read_cell(Record& record) {
    while (at_ < text_.size() && text_[at_] == ' ') ++at_;
    const size_t begin = at_;
    const bool quoted = at_ < text_.size() && text_[at_] == '"';
    if (quoted) pass_quotes(record);
    const size_t rest = at_;
    while (at_ < text_.size() && text_[at_] != delimiter_ && text_[at_] != '\n') ++at_;
    if (quoted && !trimmed(text_.substr(rest, at_ - rest)).empty())
      record.fault = R"(text follows a closing quote; a quote inside a cell is written "")";
    const std::string_view cell = trimmed(text_.substr(begin, at_ - begin));
    if (!quoted && cell.starts_with('"')) record.fault = "a tab or a no-break space stands before an opening quote";
    if (std::ssize(record.cells) <= kMaxColumns) record.cells.push_back(cell);
    if (at_ >= text_.size()) return false;
    return text_[at_++] == delimiter_;
  }

  void pass_quotes(Record& record) {
    const size_t begin = at_;
    while (at_ < text_.size() && text_[at_] == '"') {
      const size_t close = text_.find('"', at_ + 1);
      if (close == std::string_view::npos) record.fault = "a quote is opened and never closed";
      at_ = close == std::string_view::npos ? text_.size() : close + 1;
    }
    line_ += std::ranges::count(text_.substr(begin, at_ - begin), '\n');
  }

  std::string_view text_;
  char delimiter_;
  size_t at_;
  int64_t line_;
};

// The first records under one delimiter.
struct Sample {
  char delimiter;
  std::vector<Record> records;
  size_t width = 1;      // the commonest number of cells above 1
  double agreement = 0;  // the part of the records that have it
};

Sample sample_of(std::string_view text, char delimiter, const Dialect& from) {
  Sample sample{.delimiter = delimiter};
  Scanner scanner(text, delimiter, from.start, from.start_line);
  std::map<size_t, size_t> widths;
  size_t voters = 0;
  for (Record record; sample.records.size() < kRecordsSniffed && scanner.next(record);) {
    if (record.fault == nullptr) ++widths[delimiter == ' ' ? record.reach() : record.cells.size()];
    // Lines of one cell above the first that splits may be a title.
    if (voters > 0 || record.cells.size() > 1) ++voters;
    sample.records.push_back(record);
  }
  voters = std::max(voters, sample.records.size() - std::min<size_t>(sample.records.size() / 2, 10));
  for (const auto& [width, count] : widths) {
    const double agreement = static_cast<double>(count) / static_cast<double>(voters);
    if (width < 2 || agreement < sample.agreement) continue;
    sample.width = width;
    sample.agreement = agreement;
  }
  return sample;
}

// Ties go to the delimiter that is least often part of a value.
Sample best_sample(std::string_view text, const Dialect& from) {
  Sample best = sample_of(text, '\t', from);
  for (const char delimiter : {';', '|', ','}) {
    Sample other = sample_of(text, delimiter, from);
    if (other.agreement > best.agreement) best = std::move(other);
  }
  if (best.agreement >= 0.5) return best;
  Sample spaced = sample_of(text, ' ', from);
  if (spaced.agreement > 0.9 && 2 * spaced.records.back().count(is_number) >= spaced.width) return spaced;
  if (best.agreement >= 0.25) return best;
  Sample single = sample_of(text, '\x1F', from);
  single.width = 1;
  return single;
}

// Delimiters at the ends of lines make no column.
size_t width_of(const Sample& sample) {
  size_t width = 1;
  for (const Record& record : sample.records) width = std::max(width, std::min(record.reach(), sample.width));
  return width;
}

size_t count_title(std::span<const Record> records, size_t width) {
  const auto is_title = [&](const Record& record) {
    if (record.is_comment()) return record.cells.size() != width;
    if (record.fault != nullptr) return record.cells.size() < width;
    return record.count(is_number) == 0 ? 2 * record.filled() <= width && (width > 2 || record.cells.size() < width)
                                        : 2 * record.cells.size() <= width;
  };
  const auto count = static_cast<size_t>(std::ranges::find_if_not(records, is_title) - records.begin());
  return count == records.size() ? 0 : count;
}

bool names_a_wanted_column(const Record& record, const Reading& reading) {
  Names wanted{reading.label, reading.client, reading.group};
  for (const Names& names : {reading.columns, reading.numeric.value_or(Names()), reading.text.value_or(Names()),
                             reading.categorical.value_or(Names())}) {
    wanted.insert(wanted.end(), names.begin(), names.end());
  }
  std::erase_if(wanted, [](const std::string& name) { return name.empty() || is_number(name); });
  for (std::string& name : wanted) name = folded(name);
  std::ranges::sort(wanted);
  return record.count([&](std::string_view cell) { return std::ranges::binary_search(wanted, folded(cell)); }) > 0;
}

// pandas names the columns of an array 0, 1, 2, …, and years run on in the same way.
bool counts_upwards(const Record& record, size_t at_least) {
  std::vector<double> numbers;
  for (size_t i = 0; i < record.cells.size(); ++i) {
    if (const std::optional<double> number = number_in(record[i])) numbers.push_back(*number);
  }
  return numbers.size() >= at_least &&
         std::ranges::adjacent_find(numbers, [](double a, double b) { return b != a + 1; }) == numbers.end();
}

// A header has words above columns of numbers, and its cells do not come again below it.
bool starts_with_header(std::span<const Record> records, size_t width, const std::string& where) {
  const Record& first = records.front();
  const std::span<const Record> body = records.subspan(1);
  size_t words_above_numbers = 0;
  size_t recurring = 0;
  for (size_t i = 0; i < width; ++i) {
    if (is_blank_number(first[i]) || is_number(first[i])) continue;
    const auto filled = std::ranges::count_if(body, [&](const Record& row) { return !is_blank_number(row[i]); });
    const auto numbers = std::ranges::count_if(body, [&](const Record& row) { return is_number(row[i]); });
    const auto same = [&](const Record& row) { return row[i] == first[i] && row.cells != first.cells; };
    words_above_numbers += 2 * numbers > filled ? 1 : 0;
    recurring += std::ranges::any_of(body, same) ? 1 : 0;
  }
  const size_t numbers = first.count(is_number);
  if (numbers == 0) return words_above_numbers > 0 || recurring == 0;
  if (counts_upwards(first, words_above_numbers > 0 ? 2 : 5)) return true;
  if (words_above_numbers == 0 || words_above_numbers > numbers) return words_above_numbers > 0;
  throw InputError(
      "{}:{}: this line has both words and numbers above columns of numbers, so it is a header or a damaged row. Mend "
      "it, or set data.header = true",
      where, first.line);
}

Names names_in(const Record& header, size_t width) {
  Names names;
  for (size_t i = 0; i < width; ++i) {
    // numpy.savetxt writes its header as a comment.
    std::string name(i == 0 && header[i].starts_with("# ") ? trimmed(header[i].substr(2)) : header[i]);
    for (size_t at = name.find("\"\""); at != std::string::npos; at = name.find("\"\"", at + 1)) name.erase(at, 1);
    std::ranges::replace(name, '\n', ' ');
    names.push_back(std::move(name));
  }
  return names;
}

Names names_without_header(size_t width, const Reading& reading, const std::string& where) {
  Names names = reading.columns;
  if (names.empty()) {
    for (size_t i = 1; i <= width; ++i) names.push_back(std::to_string(i));
  } else if (!reading.needs_labels() && names.size() == width + 1) {
    std::erase_if(names, [&](const std::string& name) { return folded(name) == folded(reading.label); });
  }
  if (names.size() != width)
    throw InputError("{} has {} columns, and data.columns names {}", where, width, names.size());
  return names;
}

void check_record(const Record& record, size_t width, char delimiter, const std::string& where) {
  if (record.fault != nullptr) throw InputError("{}:{}: {}", where, record.line, record.fault);
  if (record.cells.size() >= width && record.reach() <= width) return;
  const bool longer = record.reach() > width;
  throw InputError("{}:{}: the row has {} cell{}, and the others have {}{}", where, record.line,
                   longer ? record.reach() : record.cells.size(), record.cells.size() == 1 ? "" : "s", width,
                   longer ? fmt::format("; a cell with {:?} in it needs quotes", delimiter) : "");
}

}  // namespace

void require_text(std::string_view bytes, const std::string& where) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xD0\xCF\x11\xE0"))
    throw InputError("{} is a spreadsheet or an archive, whatever its name says. Save it as CSV", where);
  const bool utf16 = bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF");
  if (bytes.find(utf16 ? "\0\0\0"sv : "\0"sv) != std::string_view::npos || bytes.starts_with("\xFF\xFE\0\0"sv))
    throw InputError("{} is not text in UTF-8, Windows-1252, or UTF-16 with a byte-order mark", where);
}

std::string table_text(std::string_view bytes) {
  // What Windows-1252 has where Latin-1 has control characters.
  constexpr std::array kWindows{"€", "",  "‚", "ƒ", "„", "…", "†", "‡", "ˆ", "‰", "Š", "‹", "Œ", "", "Ž", "",
                                "",  "‘", "’", "“", "”", "•", "–", "—", "˜", "™", "š", "›", "œ", "", "ž", "Ÿ"};
  const std::string text = decode_text(bytes);
  std::string out;
  out.reserve(text.size());
  for (size_t at = 0; at < text.size(); ++at) {
    const size_t next = static_cast<unsigned char>(text[at + 1]);
    if (text[at] == '\xC2' && next >= 0x80 && next < 0xA0) {
      out += kWindows[next - 0x80];
      ++at;
    } else if (text[at] == '\xEF' && text.compare(at, 3, "\xEF\xBB\xBF") == 0) {
      at += 2;  // the byte-order mark of a file that was appended to another
    } else if (text[at] != '\x1A') {
      out += text[at];
    }
  }
  return out;
}

Dialect sniff(std::string_view text, const Reading& reading, const std::string& where) {
  Dialect dialect;
  const bool declared = text.size() > 5 && lower_case(text.substr(0, 4)) == "sep=" && text[5] == '\n';  // Excel's hint
  if (declared) dialect = {.start = 6, .start_line = 2};
  const Sample sample = declared ? sample_of(text, text[4], dialect) : best_sample(text, dialect);
  if (sample.records.empty()) throw InputError("{} holds no rows", where);
  if (std::cmp_greater(sample.width, kMaxColumns))
    throw InputError("{} has more than the limit of {} columns", where, with_commas(kMaxColumns));

  size_t width = width_of(sample);
  const size_t title = count_title(sample.records, width);
  const std::span<const Record> records = std::span(sample.records).subspan(title);
  const Record& first = records.front();
  check_record(first, width, sample.delimiter, where);
  dialect = {.delimiter = sample.delimiter,
             .title_lines = title > 0 ? first.line - 1 : 0,
             .start = first.start,
             .start_line = first.line};
  if (reading.header && reading.needs_labels()) {
    dialect.has_header = *reading.header;
  } else {
    // New files need not follow the training files in this.
    dialect.has_header = names_a_wanted_column(first, reading) ||
                         (reading.header.value_or(true) && starts_with_header(records, width, where));
  }
  // Without a header, a last column that is empty so far may still be one.
  if (!dialect.has_header && reading.columns.size() == sample.width) width = sample.width;
  dialect.names = dialect.has_header ? names_in(first, width) : names_without_header(width, reading, where);
  return dialect;
}

std::vector<int64_t> for_each_block(std::string_view text, const Dialect& dialect, const std::string& where,
                                    const std::function<void(std::string_view)>& take) {
  const size_t width = dialect.names.size();
  Scanner scanner(text, dialect.delimiter, dialect.start, dialect.start_line);
  Record header;
  if (dialect.has_header) scanner.next(header);
  std::vector<int64_t> lines;
  std::string block;
  for (Record record; scanner.next(record);) {
    if (record.cells == header.cells || (record.is_comment() && record.cells.size() < width)) continue;
    check_record(record, width, dialect.delimiter, where);
    for (size_t i = 0; i < width; ++i) (block += record.cells[i]) += i + 1 < width ? dialect.delimiter : '\n';
    lines.push_back(record.line);
    if (block.size() < kBlockBytes) continue;
    check_stop();
    take(block);
    block.clear();
  }
  if (!block.empty()) take(block);
  return lines;
}

}  // namespace medley
