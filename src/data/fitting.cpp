#include "data/fitting.h"

namespace medley {

// Images are scaled by the config alone.

Schema survey_schema(const Corpus& /*corpus*/, const Config& /*config*/) { return {}; }

Arrays survey(const Corpus& /*corpus*/, const Share& /*share*/, const Config& /*config*/) { return {}; }

Corpus fitted(Corpus corpus, const Split& /*split*/, const Arrays& /*total*/, const Config& /*config*/) {
  return corpus;
}

}  // namespace medley
