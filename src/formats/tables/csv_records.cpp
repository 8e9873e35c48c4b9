#include "formats/tables/csv_records.h"

#include <algorithm>

#include "formats/tables/cells.h"
#include "formats/tables/table.h"

namespace medley {

std::string_view CsvRecord::operator[](size_t i) const {
  if (i >= cells.size()) return {};
  const std::string_view cell = cells[i];
  return cell.size() >= 2 && cell.starts_with('"') ? trimmed(cell.substr(1, cell.size() - 2)) : cell;
}

size_t CsvRecord::count(const std::function<bool(std::string_view)>& holds) const {
  size_t total = 0;
  for (size_t i = 0; i < cells.size(); ++i) total += holds((*this)[i]) ? 1 : 0;
  return total;
}

size_t CsvRecord::filled() const {
  return count([](std::string_view cell) { return !cell.empty(); });
}

size_t CsvRecord::reach() const {
  size_t size = cells.size();
  while (size > 0 && (*this)[size - 1].empty()) --size;
  return size;
}

bool CsvRecord::is_comment() const { return cells.front().starts_with('#') && !is_blank(cells.front()); }

bool CsvScanner::next(CsvRecord& record) {
  while (at_ < text_.size()) {
    record.cells.clear();
    record.start = at_;
    record.line = line_;
    record.fault = nullptr;
    record.spaced = false;
    while (read_cell(record)) continue;
    ++line_;
    if (at_ - record.start > kMaxRowBytes) record.fault = "the row is longer than the limit of 16 MiB";
    if (record.reach() > 0 || record.fault != nullptr) return true;
  }
  return false;
}

bool CsvScanner::read_cell(CsvRecord& record) {
  const size_t before = at_;
  while (at_ < text_.size() && text_[at_] == ' ') ++at_;
  const size_t begin = at_;
  if (record.cells.size() == 1) record.spaced = begin > before;
  const bool quoted = at_ < text_.size() && text_[at_] == '"';
  if (quoted) pass_quotes(record);
  const size_t rest = at_;
  while (at_ < text_.size() && text_[at_] != delimiter_ && text_[at_] != '\n') ++at_;
  const bool last = at_ >= text_.size() || text_[at_] != delimiter_;
  size_t end = at_;
  while (last && row_end_ != 0 && end > rest && (text_[end - 1] == row_end_ || text_[end - 1] == ' ')) --end;
  if (quoted && !trimmed(text_.substr(rest, end - rest)).empty())
    record.fault = R"(text follows a closing quote; a quote inside a cell is written "")";
  const std::string_view cell = trimmed(text_.substr(begin, end - begin));
  if (!quoted && cell.starts_with('"')) record.fault = "a tab or a no-break space stands before an opening quote";
  if (std::ssize(record.cells) <= kMaxColumns) record.cells.push_back(cell);
  if (at_ < text_.size()) ++at_;
  return !last;
}

void CsvScanner::pass_quotes(CsvRecord& record) {
  const size_t begin = at_;
  while (at_ < text_.size() && text_[at_] == '"') {
    const size_t close = text_.find('"', at_ + 1);
    if (close == std::string_view::npos) record.fault = "a quote is opened and never closed";
    at_ = close == std::string_view::npos ? text_.size() : close + 1;
  }
  line_ += std::ranges::count(text_.substr(begin, at_ - begin), '\n');
}

}  // namespace medley
