#include "report/pictures.h"

#include <openssl/evp.h>

namespace medley::report {

Html embedded_png(std::string_view bytes, std::string_view description) {
  std::vector<unsigned char> text((bytes.size() + 2) / 3 * 4 + 1);
  const int size = EVP_EncodeBlock(text.data(), reinterpret_cast<const unsigned char*>(bytes.data()),
                                   static_cast<int>(bytes.size()));
  return html(R"(<img alt="{}" src="data:image/png;base64,{}">)", description,
              std::string(text.begin(), text.begin() + size));
}

}  // namespace medley::report
