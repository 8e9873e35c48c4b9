// Compares two methods with training alone, on a table that never touches the disk. Usage: compare-arrays FOLDER
#include <medley/medley.h>

int main(int argc, char** argv) try {
  // Three sites with 40 patients each. Only the first five of 30 measurements tell the ill from the well.
  constexpr int64_t kRows = 120;
  constexpr int64_t kColumns = 30;
  medley::Stream random(1, 0, 0, "patients");
  std::vector<double> x;
  std::vector<int64_t> y;
  std::vector<int64_t> site;
  for (int64_t row = 0; row < kRows; ++row) {
    y.push_back(random.below(2));
    site.push_back(row % 3);
    for (int64_t column = 0; column < kColumns; ++column)
      x.push_back(random.normal() + (column < 5 && y.back() == 1 ? 1 : 0));
  }

  using medley::Array;
  const medley::Study study{
      .settings = {"rounds=10", "data.client=site"},
      .arrays = {{"x", Array::from(x, {kRows, kColumns})}, {"y", Array::from(y)}, {"site", Array::from(site)}}};
  const medley::ComparisonResult result =
      medley::compare(study, {.methods = {"fedgh", "commons"}, .seeds = 3}, argc > 1 ? argv[1] : "runs/arrays");
  for (const medley::ComparisonRow& row : result.rows) {
    if (row.score) fmt::print("{:8} {:.1f}% ± {:.1f}\n", row.method, 100 * row.score->mean, 100 * row.score->margin);
  }
  return result.failed.empty() ? 0 : 1;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
