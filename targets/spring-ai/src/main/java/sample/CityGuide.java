package sample;

import java.util.Locale;
import org.springframework.stereotype.Service;

@Service
public class CityGuide {

    public String describe(String city) {
        return switch (city.strip().toLowerCase(Locale.ROOT)) {
            case "杭州", "hangzhou" -> "杭州是浙江省的省会。最有名的景点是西湖 (West Lake)。";
            case "北京", "beijing" -> "北京是中国的首都。最有名的景点是故宫 (Forbidden City)。";
            case "上海", "shanghai" -> "上海是中国最大的港口城市。最有名的景点是外滩 (the Bund)。";
            default -> "Nothing is known about " + city + ".";
        };
    }
}
