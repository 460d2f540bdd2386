// Passes what C++ keeps at one address, and so passes by a hidden pointer.
#include <memory>
#include <string>
#include <string_view>

struct Server {
    [[gnu::noipa]] std::unique_ptr<int> take(std::string name, std::string_view path, int size) const {
        return std::make_unique<int>(name.size() + path.size() + size);
    }
};

int main() { return *Server().take("name", std::string_view("/a/b", 2), 7) != 13; }
