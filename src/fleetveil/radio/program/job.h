// What the radio programs read and write. `radio/drive.py` is the other end.
//
// Settings are `name=value` arguments. Standard input and output are sequences of arrays, each a
// 64-bit byte count followed by the bytes, in this machine's byte order. So is the file of traces.
#pragma once

#include <sys/prctl.h>

#include <cmath>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>
#include <vector>

namespace fleetveil {

using Bytes = std::vector<uint8_t>;

// Vehicles are the nodes from 0 up, and RSUs those from -1 down. This turns a node back into its site too.
constexpr int Rsu(int site) { return -1 - site; }

[[noreturn]] inline void Fail(const std::string& reason) {
    std::fprintf(stderr, "%s\n", reason.c_str());
    std::exit(1);
}

template <typename T>
std::vector<T> Read() {
    uint64_t bytes = 0;
    if (std::fread(&bytes, sizeof bytes, 1, stdin) != 1) Fail("the input ended early");
    std::vector<T> items(bytes / sizeof(T));
    if (std::fread(items.data(), 1, bytes, stdin) != bytes) Fail("the input ended early");
    return items;
}

template <typename T>
void Write(const std::vector<T>& items) {
    const uint64_t bytes = items.size() * sizeof(T);
    std::fwrite(&bytes, sizeof bytes, 1, stdout);
    std::fwrite(items.data(), 1, bytes, stdout);
}

class Settings {
  public:
    Settings(int argc, char** argv) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);  // A killed job must leave no simulator behind.
        for (int at = 1; at < argc; ++at) {
            const std::string word = argv[at];
            const size_t split = word.find('=');
            values_[word.substr(0, split)] = std::stod(word.substr(split + 1));
        }
    }

    double operator[](const std::string& name) const {
        if (!values_.contains(name)) Fail("missing setting " + name);
        return values_.at(name);
    }

  private:
    std::map<std::string, double> values_;
};

struct Point {
    double x, y;
};

// Positions relative to the first RSU, one a second from time 0. NaN means off the road.
struct Trajectories {
    int vehicles;
    std::vector<Point> points;

    int Seconds() const { return int(points.size()) / vehicles - 1; }

    // Moves straight from sample to sample, so a vehicle is on the road only between two of them.
    Point At(int vehicle, double time_s) const {
        const int second = int(time_s);
        if (second >= Seconds()) return {NAN, NAN};
        const Point a = points[second * vehicles + vehicle], b = points[(second + 1) * vehicles + vehicle];
        return {a.x + (b.x - a.x) * (time_s - second), a.y + (b.y - a.y) * (time_s - second)};
    }
};

struct Message {
    int vehicle;
    bool uplink;
    int payload;
    int symbols_needed;  // If not 0, the payload is coded symbols, of which any so many will do.
    std::vector<int> waits_for;
};

struct Job {
    Settings settings;
    std::vector<Point> sites;
    Trajectories trajectories;
    std::vector<Bytes> payloads;
    std::vector<Message> messages;

    Job(int argc, char** argv)
        : settings(argc, argv), sites(Read<Point>()), trajectories{int(settings["vehicles"]), Read<Point>()} {
        for (int left = settings["payloads"]; left > 0; --left) payloads.push_back(Read<uint8_t>());
        for (int left = settings["messages"]; left > 0; --left) {
            const auto fields = Read<int32_t>();
            messages.push_back({fields[0], fields[1] != 0, fields[2], fields[3], {fields.begin() + 4, fields.end()}});
        }
    }

    double Distance(int vehicle, int site, double time_s) const {
        const Point p = trajectories.At(vehicle, time_s);
        const double x = p.x - sites[site].x, y = p.y - sites[site].y;
        return std::isnan(x) ? INFINITY : std::sqrt(x * x + y * y);
    }
};

}  // namespace fleetveil
