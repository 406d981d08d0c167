#include "tests/support/exporter.hpp"

#include <arpa/inet.h>
#include <sys/socket.h>

#include <array>

namespace spindrift::testing {

Exporter::Exporter(const RuntimeFolder& folder) : process_{folder.tool("exporter --listen 0 --json")} {
    if (!process_.await("}")) throw std::runtime_error{"the exporter did not start: " + process_.wait().err};
    url_ = Json::parse(process_.output())["url"].text();
}

Descriptor Exporter::send(std::string_view request) const {
    Descriptor connection{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
    const auto port = static_cast<std::uint16_t>(std::stoul(url_.substr(url_.rfind(':') + 1)));
    const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}};
    if (connect(connection.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0 ||
        ::send(connection.get(), request.data(), request.size(), MSG_NOSIGNAL) < 0) {
        throw std::system_error{errno, std::generic_category(), url_};
    }
    return connection;
}

std::string Exporter::scrape() const {
    const Descriptor connection = send("GET /metrics HTTP/1.0\r\n\r\n");
    std::string answer;
    std::array<char, 65536> block{};
    for (ssize_t got = 0; (got = read(connection.get(), block.data(), block.size())) > 0;)
        answer.append(block.data(), got);
    if (!answer.starts_with("HTTP/1.1 200")) throw std::runtime_error{"the exporter answered: " + answer};
    return answer.substr(answer.find("\r\n\r\n") + 4);
}

}  // namespace spindrift::testing
