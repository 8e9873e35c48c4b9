#include "sites/other_studies.h"

#include "data/reading_options.h"

namespace medley::sites {

description::Contents contents_for(const Config& config) {
  const Reading reading = Reading::from(config);
  if (reading.classifies() && reading.classes.empty())
    config.refuse(options::kClassNames, "all sites must count the same classes, so list them here or in a dictionary");
  return description::Contents::of(reading);
}

}  // namespace medley::sites
